#include "ascendc/activations.h"
#include "op_impl/emulator/vector/lanes.h"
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

void Activate(Operation operation, Strided dst, Strided src, const AscendC::LocalTensor<uint8_t>* scratch,
              int64_t count, Site site) {
  const Definition& definition = DefinitionOf(operation);
  definition.dtypes.Require(src.dtype, definition.name, site);
  VectorCall call = CallOf(definition, src.dtype, site);
  call.guessed = true;
  const Lanes lanes = Lanes::Of(Extent::Counted(count), PerRepeat(src.dtype), site);
  if (count == 0) return;
  const LocalOperand out = lanes.Operand(dst, kWrite), in = lanes.Operand(src, kRead);
  if (operation != Operation::kGelu) RequireDisjoint(call, out, in);

  // Each of the function's instructions but the last, which carries all the arithmetic, costs only its start.
  Core& core = Core::Current();
  Instruction step{call.name, site, kVector, 0, {}};
  if (scratch) {
    RequireRange(site, "the size of the scratch tensor", scratch->GetSize(), kRepeatBytes, INT32_MAX);
    const LocalOperand used{kWrite, scratch->emulated(), scratch->GetSize()};
    RequireDisjoint(call, used, in);
    RequireDisjoint(call, used, out);
    // Its first and last blocks stand for all of it, which would count as work in a trace.
    if (core.Issue({call.name,
                    site,
                    kVector,
                    0,
                    {{kWrite, used.start, kBlockBytes, 2,
                      used.row_bytes / kBlockBytes * kBlockBytes - kBlockBytes}}})) {
      core.ub().Forget(used.start.byte, used.End());
    }
  } else if (operation != Operation::kSilu) {
    core.ub().RequireSpare(kRepeatBytes, call.name, site);
  }
  for (int i = scratch ? 2 : 1; i < definition.cost.fast + definition.cost.slow; ++i) core.Issue(step);
  Apply(Elementwise(call, lanes, dst, {src}), definition.on_floats, dst.dtype, src.dtype, 1, false, nullptr);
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

void Number(const Extent& extent, Strided dst, const void* first, Site site) {
  kNumbers.Require(dst.dtype, "CreateVecIndex", site);
  const Elementwise instruction({"CreateVecIndex", site}, Lanes::Of(extent, PerRepeat(dst.dtype), site), dst,
                                {});
  instruction.CheckUsualStrides();
  const auto count_from = [&](auto start, const Run& run) {
    decltype(start) values[kLongestRun];
    for (int64_t i = 0; i < run.count; ++i) values[i] = start + (run.index + i);
    Store(dst.dtype, values, run.dst.data, run.count);
    instruction.PassOnFlags(run);
  };
  instruction.ForEachRun([&](const Run& run) {
    IsFloating(dst.dtype) ? count_from(LoadOne<float>(dst.dtype, first), run)
                          : count_from(LoadOne<int64_t>(dst.dtype, first), run);
  });
}

}  // namespace mco::emulator
