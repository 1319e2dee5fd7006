#include "op_impl/emulator/vector/numbers.h"

#include "op_impl/emulator/core.h"

namespace mco::emulator {
namespace {

// Calls visit(T{}) with the C++ type of an integer dtype of whole bytes.
template <class Visit>
void WithIntegerType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    default:
      return visit(int64_t{});
  }
}

template <class T, class Number>
void Widen(const void* from, Number* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = LoadElement<T>(static_cast<const uint8_t*>(from) + i * sizeof(T));
}

template <class T, class Number>
void Narrow(const Number* from, void* to, int64_t count, bool saturate = false) {
  for (int64_t i = 0; i < count; ++i) {
    T value = static_cast<T>(from[i]);
    if constexpr (kIsFloat16<T>) value = saturate ? value.Saturated() : value;
    std::memcpy(static_cast<uint8_t*>(to) + i * sizeof(T), &value, sizeof(T));
  }
}

}  // namespace

void Load(DType dtype, const void* from, float* to, int64_t count) {
  if (dtype == DType::kHalf) return Widen<half>(from, to, count);
  if (dtype == DType::kBfloat16) return Widen<bfloat16_t>(from, to, count);
  std::memcpy(to, from, count * sizeof(float));
}

void Load(DType dtype, const void* from, int64_t* to, int64_t count) {
  if (dtype != DType::kInt4)
    return WithIntegerType(dtype, [&](auto zero) { Widen<decltype(zero)>(from, to, count); });
  for (int64_t i = 0; i < count; ++i)
    to[i] = ((static_cast<const uint8_t*>(from)[i / 2] >> i % 2 * 4 & 15) ^ 8) - 8;
}

void Store(DType dtype, const float* from, void* to, int64_t count) {
  const bool saturate = Core::Current().registers().saturate;
  if (dtype == DType::kHalf) return Narrow<half>(from, to, count, saturate);
  if (dtype == DType::kBfloat16) return Narrow<bfloat16_t>(from, to, count, saturate);
  std::memcpy(to, from, count * sizeof(float));
}

void Store(DType dtype, const int64_t* from, void* to, int64_t count) {
  if (dtype != DType::kInt4)
    return WithIntegerType(dtype, [&](auto zero) { Narrow<decltype(zero)>(from, to, count); });
  for (int64_t i = 0; i < count; i += 2)
    static_cast<uint8_t*>(to)[i / 2] = (from[i] & 15) | (from[i + 1] & 15) << 4;
}

}  // namespace mco::emulator
