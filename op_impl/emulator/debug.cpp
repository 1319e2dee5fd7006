#include "ascendc/debug.h"

#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

template <class Value>
std::string Formatted(const std::string& format, Value value) {
  std::string text(std::snprintf(nullptr, 0, format.c_str(), value), '\0');
  std::snprintf(text.data(), text.size() + 1, format.c_str(), value);
  return text;
}

// As on the chip, %d and %f take any width of number. Where they do not fit, the argument's type decides.
std::string Formatted(const std::string& flags, char conversion, const Printed& argument) {
  const auto is_one_of = [&](const char* letters) { return std::strchr(letters, conversion) != nullptr; };
  if (argument.is_text && conversion == 's')
    return Formatted(flags + 's', static_cast<const char*>(argument.pointer));
  if (argument.real) return Formatted(flags + (is_one_of("eEgG") ? conversion : 'f'), *argument.real);
  if (conversion == 'p') return Formatted("0x%llx", static_cast<long long>(argument.integer));
  if (conversion == 'c') return Formatted(flags + 'c', static_cast<int>(argument.integer));
  return Formatted(flags + "ll" + (is_one_of("uxXo") ? conversion : 'd'),
                   static_cast<long long>(argument.integer));
}

std::string Format(const char* format, std::initializer_list<Printed> arguments) {
  std::string text;
  const Printed* next = arguments.begin();
  while (*format) {
    const char* flags_end = format + 1 + std::strspn(format + 1, "-+ #.0123456789");
    const char* conversion = flags_end + std::strspn(flags_end, "hlzjt");
    if (format[0] == '%' && format[1] == '%') {
      text += '%';
      format += 2;
    } else if (format[0] == '%' && *conversion && next != arguments.end()) {
      text += Formatted(std::string(format, flags_end), *conversion, *next++);
      format = conversion + 1;
    } else {
      text += *format++;
    }
  }
  return text;
}

void Emit(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

// `flags` may be null. An element that nothing wrote shows as a question mark.
void EmitTensor(const char* place, const uint8_t* data, const uint8_t* flags, DType dtype, uint32_t label,
                int64_t count, Site site) {
  if (BitsOf(dtype) < 8) Fail(site, Rule::kDType, "the chip has no DumpTensor for ", NameOf(dtype));
  std::string text = Join("DumpTensor: desc=", label, ", core=", Core::Current().index(),
                          ", data_type=", NameOf(dtype), ", position=", place, ", dump_size=", count, "\n[");
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = BytesOf(dtype, i);
    if (i > 0) text += ", ";
    if (flags && flags[at] == 1) {
      text += '?';
    } else {
      text += IsFloating(dtype) ? std::to_string(LoadOne<float>(dtype, data + at))
                                : std::to_string(LoadOne<int64_t>(dtype, data + at));
    }
  }
  Emit(text + "]\n");
}

}  // namespace

void Print(const char* format, std::initializer_list<Printed> arguments) {
  if (!Core::Current().recording()) Emit(Format(format, arguments));
}

// A dump orders nothing, so that adding one never hides a missing synchronisation.
void Dump(LocalAddress start, DType dtype, uint32_t label, int64_t count, Site site) {
  Core& core = Core::Current();
  if (core.recording()) return;
  core.ub().CheckPlace({kRead, start, BytesOf(dtype, count)}, {"DumpTensor", site, kScalar, 0, {}});
  EmitTensor("UB", core.ub().data(start.byte), core.ub().undefined(start.byte), dtype, label, count, site);
}

void Dump(GlobalAddress start, DType dtype, uint32_t label, int64_t count, Site site) {
  Core& core = Core::Current();
  if (core.recording()) return;
  GlobalMemory& memory = core.grid().memory();
  const size_t tensor = GlobalMemory::TensorAt(start.byte);
  const int64_t offset = GlobalMemory::OffsetAt(start.byte);
  if (tensor >= memory.tensors().size() || offset < 0 ||
      offset + BytesOf(dtype, count) > memory.tensors()[tensor].bytes) {
    Fail(site, Rule::kBounds, "DumpTensor reads outside its tensor");
  }
  EmitTensor("GM", memory.data(start.byte), nullptr, dtype, label, count, site);
}

void FailAssertion(Site site, const char* condition, const char* format,
                   std::initializer_list<Printed> arguments) {
  std::string message = Format(format, arguments);
  if (!message.empty() && message.back() == '\n') message.pop_back();
  Fail(site, Rule::kAssert, condition, " is false", message.empty() ? "" : ": ", message);
}

}  // namespace mco::emulator
