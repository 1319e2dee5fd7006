#include "ascendc/reduce.h"

#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

using AscendC::ReduceOrder;
using AscendC::ReduceType;

constexpr int64_t kCyclesOfARepeat = 7;

// The result over some lanes.
struct Partial {
  float value = 0;
  uint32_t index = 0;  // of a maximum or minimum
  bool empty = true;
  bool undefined = false;
};

class Reducer {
 public:
  Reducer(const Reduction& call, DType dtype) : call_(call), dtype_(dtype), size_(BytesOf(dtype, 1)) {}

  // Of equal extremes the first counts.
  Partial Combine(const Partial& a, const Partial& b) const {
    if (a.empty || b.empty) return a.empty ? b : a;
    const bool b_wins = call_.type == ReduceType::MAX ? b.value > a.value : b.value < a.value;
    Partial result = b_wins || (std::isnan(b.value) && !std::isnan(a.value)) ? b : a;
    if (call_.type == ReduceType::SUM) result.value = Rounded(a.value + b.value);
    result.undefined = a.undefined || b.undefined;
    return result;
  }

  // Like the chip, combines neighbours pairwise.
  Partial Tree(Partial* parts, int64_t count) const {
    for (int64_t step = 1; step < count; step *= 2) {
      for (int64_t i = 0; i + step < count; i += 2 * step) parts[i] = Combine(parts[i], parts[i + step]);
    }
    return parts[0];
  }

  // Over up to `count` lanes of a row, at most a repeat.
  Partial Over(const Lanes& lanes, const LocalOperand& in, int64_t row, int64_t first, int64_t count) {
    count = std::min(count, lanes.Width(row) - first);
    const Bytes ub = Bytes::At(0);
    for (int64_t i = 0; i < count; ++i) {
      const Bytes at = ub + in.ByteAt(row, (first + i) * size_);
      parts_[i] = {LoadOne<float>(dtype_, at.data), static_cast<uint32_t>(first + i), !lanes.Has(first + i),
                   *at.flags == 1};
    }
    return Tree(parts_, count);
  }

  int64_t ResultBytes() const {
    if (call_.order == ReduceOrder::ORDER_ONLY_INDEX) return sizeof(uint32_t);
    return call_.order == ReduceOrder::ORDER_ONLY_VALUE ? size_ : 2 * size_;
  }

  // An index is stored as an integer's bits.
  void Write(const Partial& result, int64_t byte) const {
    uint8_t bytes[2 * sizeof(float)];
    const bool index_first = call_.order == ReduceOrder::ORDER_INDEX_VALUE;
    Store(dtype_, &result.value, bytes + (index_first ? size_ : 0), 1);
    std::memcpy(bytes + (index_first ? 0 : size_), &result.index, size_);
    const void* from =
        call_.order == ReduceOrder::ORDER_ONLY_INDEX ? static_cast<const void*>(&result.index) : bytes;
    Bytes::At(byte).Assign(from, ResultBytes(), result.undefined);
  }

  // For the register that keeps the extreme of a whole call.
  std::optional<uint64_t> AsRegister(const Partial& result) const {
    uint64_t bits = uint64_t{result.index} << 32;
    Store(dtype_, &result.value, &bits, 1);
    return result.undefined ? std::nullopt : std::optional(bits);
  }

 private:
  float Rounded(float value) const {
    if (dtype_ == DType::kFloat) return value;
    half narrow;
    Store(dtype_, &value, &narrow, 1);
    return narrow;
  }

  const Reduction& call_;
  DType dtype_;
  int64_t size_;
  Partial parts_[kRepeatBytes / sizeof(half)];
};

void CheckReduction(const Reduction& call, const Strided& dst, const Strided& src) {
  kFloats.Require(src.dtype, call.name, call.site);
  DTypeSet{src.dtype}.Require(dst.dtype, "reduction from another dtype", call.site);
  CheckStrides(src, kRead, UINT16_MAX, UINT16_MAX, call.site);
  RequireRange(call.site, "dstRepStride", dst.repeat_stride, 0, UINT16_MAX);
}

}  // namespace

void ReduceGroups(const Reduction& call, Group group, const Extent& extent, Strided dst, Strided src) {
  CheckReduction(call, dst, src);
  const int64_t per_repeat = PerRepeat(src.dtype);
  const int64_t length = group == Group::kPair ? 2 : group == Group::kBlock ? per_repeat / 8 : per_repeat;
  const Lanes lanes = Lanes::Of(extent, per_repeat, call.site);
  Reducer reducer(call, src.dtype);

  const int64_t size = reducer.ResultBytes(), unit = per_repeat / length * size;
  const auto results = [&](int64_t row) { return DivideUp(lanes.Width(row), length); };
  LocalOperand out{kWrite, dst.start, results(0) * size, lanes.rows, dst.repeat_stride * unit};
  out.alignment = std::min<int64_t>(unit, kBlockBytes);
  out.short_by = out.row_bytes - results(lanes.rows - 1) * size;
  const LocalOperand in = lanes.Operand(src, kRead);
  const bool slow = group == Group::kRepeat || (group == Group::kBlock && src.dtype == DType::kHalf);
  const bool keeps_extreme = group == Group::kRepeat && call.type != ReduceType::SUM;
  std::optional<uint64_t>& extreme = Core::Current().registers().extreme;
  if (keeps_extreme) extreme.emplace();
  if (!Core::Current().Issue(
          {call.name, call.site, kVector, lanes.rows * (slow ? kCyclesOfARepeat : 1), {out, in}}))
    return;
  // Results may replace the source from its start, since they then trail the reads.
  if (out.start.byte != in.start.byte || (lanes.rows > 1 && out.pitch > in.pitch))
    RequireDisjoint({call.name, call.site}, out, in);

  Partial overall;
  for (int64_t row = 0; row < lanes.rows; ++row) {
    for (int64_t i = 0; i < results(row); ++i) {
      Partial result = reducer.Over(lanes, in, row, i * length, length);
      if (!result.empty) reducer.Write(result, out.ByteAt(row, i * size));
      result.index += row * per_repeat;
      if (keeps_extreme) overall = reducer.Combine(overall, result);
    }
  }
  if (keeps_extreme) extreme = reducer.AsRegister(overall);
}

void SumIntoRegister(const Reduction& call, const Extent& extent, Strided src) {
  CheckReduction(call, src, src);
  Core& core = Core::Current();
  const Lanes lanes = Lanes::Of(extent, PerRepeat(src.dtype), call.site);
  const LocalOperand in = lanes.Operand(src, kRead);
  std::optional<uint64_t>& sum = core.registers().sum = 0;
  if (!core.Issue({call.name, call.site, kVector, lanes.Repeats() * kCyclesOfARepeat, {in}})) return;
  Reducer reducer(call, src.dtype);
  Partial result;
  for (int64_t row = 0; row < lanes.rows; ++row)
    result = reducer.Combine(result, reducer.Over(lanes, in, row, 0, lanes.per_repeat));
  sum = reducer.AsRegister({result.value, 0, false, result.undefined});
}

void ReduceTensor(const Reduction& call, const Extent& extent, Strided dst, Strided src, Strided scratch) {
  CheckReduction(call, dst, src);
  const int64_t size = BytesOf(src.dtype, 1), per_repeat = PerRepeat(src.dtype);
  const Lanes lanes = Lanes::Of(extent, per_repeat, call.site, INT32_MAX);
  if (lanes.Repeats() == 0) return;
  Reducer reducer(call, src.dtype);
  Core& core = Core::Current();

  // A sum by count adds repeat after repeat in a register. The others go through scratch, in rounds.
  const bool in_register = call.type == ReduceType::SUM && extent.counted;
  const bool indexed = call.order != ReduceOrder::ORDER_ONLY_VALUE;
  const int64_t per_result = call.type == ReduceType::SUM ? 1 : 2;
  LocalOperand used{kWrite, scratch.start, 0};
  const LocalOperand in = lanes.Operand(src, kRead);
  bool computes = false;
  for (int64_t repeats = lanes.Repeats(), round = 0;;
       repeats = DivideUp(repeats * per_result, per_repeat), ++round) {
    Instruction step{call.name, call.site, kVector, repeats * kCyclesOfARepeat, {in}, {}, true};
    if (round == 0 || indexed) used.row_bytes += WholeBlocks(repeats * per_result * size);
    if (round > 0) step.local.clear();
    if (!in_register) step.local.push_back(used);
    computes = core.Issue(step);
    if (in_register || repeats == 1) break;
  }
  // The scalar unit waits for that register, or works out the index, and stores the result.
  if (in_register || indexed) core.ordering().Await(kScalar, core.ordering().Signal(kVector));
  LocalOperand out{kWrite, dst.start, reducer.ResultBytes()};
  out.alignment = size;
  core.Issue({call.name, call.site, in_register || indexed ? kScalar : kVector, 0, {out}});
  if (in_register) core.registers().sum.emplace();
  if (call.type != ReduceType::SUM) core.registers().extreme.emplace();
  if (!computes) return;

  std::vector<Partial> parts;
  for (int64_t row = 0; row < lanes.rows; ++row) {
    for (int64_t first = 0; first < lanes.Width(row); first += per_repeat) {
      parts.push_back(reducer.Over(lanes, in, row, first, per_repeat));
      parts.back().index += row * per_repeat;
    }
  }
  Partial result;
  if (in_register) {
    for (const Partial& part : parts) result = reducer.Combine(result, part);
    core.registers().sum = reducer.AsRegister({result.value, 0, false, result.undefined});
  } else {
    result = reducer.Tree(parts.data(), parts.size());
    if (call.type != ReduceType::SUM) core.registers().extreme = reducer.AsRegister(result);
    core.ub().Forget(used.start.byte, used.End());
  }
  reducer.Write(result, out.start.byte);
}

// An event that takes no time, so that a report can tell that a value may have steered the kernel.
static void NoteRegisterRead(const char* name, Site site) {
  Core& core = Core::Current();
  if (core.tracing()) core.trace().events.push_back({name, site, kScalar, false, 0, 0, {}, 0, 0, {}});
}

void ReadSum(void* sum, size_t bytes, Site site) {
  NoteRegisterRead("GetAccVal", site);
  const std::optional<uint64_t>& bits = Core::Current().registers().sum;
  if (!bits) Fail(site, Rule::kUninitialised, "no ReduceSum by count has left a defined result");
  std::memcpy(sum, &*bits, bytes);
}

uint64_t ReadExtreme(Site site) {
  NoteRegisterRead("GetReduceMaxMinCount", site);
  const std::optional<uint64_t>& bits = Core::Current().registers().extreme;
  if (!bits) Fail(site, Rule::kUninitialised, "no reduction has left a defined maximum or minimum");
  return *bits;
}

}  // namespace mco::emulator
