#include "ascendc/library.h"
#include "op_impl/emulator/vector/library.h"
#include "op_impl/emulator/vector/operations.h"

namespace mco::emulator {
namespace {

template <class... Operations>
bool IsAnyOf(Operation operation, Operations... operations) {
  return ((operation == operations) || ...);
}

VectorCall CallOf(const Definition& definition, DType dtype, Site site) {
  constexpr int64_t kSlowPerCycle = 32;
  return {definition.name, site,
          definition.cost.fast + definition.cost.slow * PerRepeat(dtype) / kSlowPerCycle};
}

// With `reads_dst`, the destination comes last among the instruction's sources.
template <class Number>
void Apply(const Elementwise& instruction, Formula<Number> formula, DType to, DType from, size_t sources,
           bool reads_dst, const void* scalar, Number third = 0) {
  Number a[kLongestRun], b[kLongestRun], d[kLongestRun];
  const Number second = scalar ? LoadOne<Number>(from, scalar) : 0;
  instruction.ForEachRun([&](const Run& run) {
    Load(from, run.sources[0].data, a, run.count);
    sources > 1 ? Load(from, run.sources[1].data, b, run.count) : std::fill(b, b + run.count, second);
    reads_dst ? Load(to, run.dst.data, d, run.count) : std::fill(d, d + run.count, third);
    formula(a, b, d, run.count);
    Store(to, a, run.dst.data, run.count);
    instruction.PassOnFlags(run);
  });
}

}  // namespace

void Compute(Operation operation, const Extent& extent, Strided dst, std::initializer_list<Strided> sources,
             const void* scalar, Site site) {
  using O = Operation;
  const Definition& definition = DefinitionOf(operation);
  const DType from = sources.begin()->dtype;
  definition.dtypes.Require(from, definition.name, site);
  if (dst.dtype != from && (from != DType::kHalf || dst.dtype != DType::kFloat)) {
    Fail(site, Rule::kDType, "the chip has no ", definition.name, " from ", NameOf(from), " to ",
         NameOf(dst.dtype));
  }
  if (IsAnyOf(operation, O::kShiftLeft, O::kShiftRight, O::kShiftRightRounded)) {
    RequireRange(site, "the shift", LoadOne<int64_t>(from, scalar), 0, BitsOf(from));
  }

  VectorCall call = CallOf(definition, dst.dtype, site);
  call.accumulates = IsAnyOf(operation, O::kAdd, O::kSub, O::kMul, O::kMax, O::kMin) && from != DType::kInt16;
  const bool reads_dst = IsAnyOf(operation, O::kAxpy, O::kMulAddDst, O::kFusedMulAdd, O::kMulAddRelu);
  std::vector<Strided> read(sources);
  if (reads_dst) read.push_back(dst);
  const Elementwise instruction(call, Lanes::Of(extent, PerRepeat(dst.dtype), site), dst, std::move(read));
  instruction.CheckUsualStrides();
  if (IsFloating(from))
    return Apply(instruction, definition.on_floats, dst.dtype, from, sources.size(), reads_dst, scalar);
  const int64_t sign_bit =
      from == DType::kInt16 || from == DType::kInt32 ? int64_t{1} << (BitsOf(from) - 1) : 0;
  Apply(instruction, definition.on_integers, from, from, sources.size(), false, scalar, sign_bit);
}

void CallLibrary(Operation operation, Strided dst, std::initializer_list<Strided> sources, double scalar,
                 const Scratch& scratch, int64_t count, Site site) {
  using O = Operation;
  const Definition& definition = DefinitionOf(operation);
  definition.dtypes.Require(dst.dtype, definition.name, site);
  VectorCall call = CallOf(definition, dst.dtype, site);
  call.guessed = true;
  const Lanes lanes = Lanes::Of(Extent::Counted(count), PerRepeat(dst.dtype), site);
  if (count == 0) return;
  std::vector<LocalOperand> operands{lanes.Operand(dst, kWrite)};
  for (const Strided& source : sources) {
    operands.push_back(lanes.Operand(source, kRead));
    if (!IsAnyOf(operation, O::kGelu, O::kFasterGelu, O::kRound, O::kTrunc))
      RequireDisjoint(call, operands[0], operands.back());
  }
  if (!IsAnyOf(operation, O::kSilu, O::kSwish, O::kLog, O::kLog10))
    UseScratch(call, scratch, kRepeatBytes, operands);
  StartInstructions(call, definition.cost.fast + definition.cost.slow - (scratch.tensor ? 2 : 1));
  const Elementwise instruction(call, lanes, dst, sources);
  if (IsFloating(dst.dtype)) {
    Apply<float>(instruction, definition.on_floats, dst.dtype, dst.dtype, sources.size(), false, nullptr,
                 scalar);
  } else {
    Apply<int64_t>(instruction, definition.on_integers, dst.dtype, dst.dtype, sources.size(), false, nullptr,
                   scalar);
  }
}

void Fill(const Extent& extent, Strided dst, const void* scalar, Site site) {
  kWords.Require(dst.dtype, "Duplicate", site);
  const Elementwise instruction({"Duplicate", site}, Lanes::Of(extent, PerRepeat(dst.dtype), site), dst, {});
  instruction.CheckUsualStrides();
  instruction.ForEachRun([&](const Run& run) {
    const int64_t size = BytesOf(dst.dtype, 1);
    for (int64_t i = 0; i < run.count; ++i) {
      size == 2 ? std::memcpy(run.dst.data + 2 * i, scalar, 2) : std::memcpy(run.dst.data + 4 * i, scalar, 4);
    }
    instruction.PassOnFlags(run);
  });
}

void Number(const Extent& extent, Strided dst, const void* first, const void* step, Site site) {
  kNumbers.Require(dst.dtype, "CreateVecIndex", site);
  const Elementwise instruction({"CreateVecIndex", site}, Lanes::Of(extent, PerRepeat(dst.dtype), site), dst,
                                {});
  instruction.CheckUsualStrides();
  const auto count_from = [&](auto start, const Run& run) {
    decltype(start) values[kLongestRun];
    for (int64_t i = 0; i < run.count; ++i)
      values[i] = start + (run.index + i) * LoadOne<decltype(start)>(dst.dtype, step);
    Store(dst.dtype, values, run.dst.data, run.count);
    instruction.PassOnFlags(run);
  };
  instruction.ForEachRun([&](const Run& run) {
    IsFloating(dst.dtype) ? count_from(LoadOne<float>(dst.dtype, first), run)
                          : count_from(LoadOne<int64_t>(dst.dtype, first), run);
  });
}

}  // namespace mco::emulator
