#include "ascendc/compare.h"

#include "op_impl/emulator/soc.h"
#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

// A byte of bits often ends in some that come from padding. So its flag is 0 if all eight are defined, and
// else one more than the number that are, from the lowest.
bool IsBitDefined(Bytes bits, int64_t index) {
  const uint8_t flag = bits.flags[index / 8];
  return flag == 0 || index % 8 < flag - 1;
}

void SetBit(Bytes bits, int64_t index, bool value, bool undefined) {
  const Bytes byte = bits + index / 8;
  if (index % 8 == 0) *byte.data = *byte.flags = 0;
  *byte.data |= value << index % 8;
  if (undefined && *byte.flags == 0) *byte.flags = 1 + index % 8;
}

Bytes ComparisonRegister() {
  Core::Registers& registers = Core::Current().registers();
  return {registers.comparison.data(), registers.comparison_flags.data()};
}

bool Holds(CMPMODE mode, double a, double b) {
  return std::array{(a < b), (a > b), a == b, a <= b, a >= b, a != b}[static_cast<int>(mode)];
}

double ValueAt(DType dtype, const void* at) {
  if (IsFloating(dtype)) return LoadOne<float>(dtype, at);
  return LoadOne<int64_t>(dtype, at);
}

}  // namespace

void CompareLanes(const Extent& extent, std::optional<Strided> bits, std::initializer_list<Strided> sources,
                  const void* scalar, CMPMODE mode, Site site) {
  const char* name = scalar ? "Compares" : "Compare";
  const DType dtype = sources.begin()->dtype;
  if (dtype != DType::kInt32 || mode != CMPMODE::EQ || !bits) {
    kFloats.Require(dtype, dtype == DType::kInt32 ? "comparison but EQ into a tensor" : name, site);
  }
  const int64_t size = BytesOf(dtype, 1), per_repeat = PerRepeat(dtype);
  const bool ignores_mask = bits && !extent.counted;
  const Lanes lanes =
      ignores_mask ? Lanes{per_repeat, per_repeat, extent.repeats} : Lanes::Of(extent, per_repeat, site);
  if (ignores_mask) RequireRange(site, "repeatTimes", extent.repeats, 0, UINT8_MAX);
  if (!bits) RequireRange(site, "the number of repeats", lanes.Repeats(), 0, 1);
  if (bits && lanes.width % per_repeat != 0) {
    Fail(site, Rule::kRange, name, " would round its count of ", lanes.width, " down to a multiple of ",
         per_repeat);
  }

  const Elementwise instruction({name, site}, lanes, std::nullopt, sources);
  instruction.CheckUsualStrides();
  const auto compare = [&](const Run& run) {
    const Bytes to = bits ? Bytes::At(bits->start.byte) : ComparisonRegister();
    for (int64_t i = 0; i < run.count; ++i) {
      const Bytes a = run.sources[0] + i * size, b = scalar ? a : run.sources[1] + i * size;
      SetBit(to, run.index + i, Holds(mode, ValueAt(dtype, a.data), ValueAt(dtype, scalar ? scalar : b.data)),
             a.Undefined(size) || b.Undefined(size));
    }
  };
  if (bits) {
    DTypeSet{DType::kInt8, DType::kUint8}.Require(bits->dtype, "destination of a comparison", site);
    instruction.ForEachRun(compare, {{kWrite, bits->start, lanes.rows * lanes.width / 8}});
  } else {
    ComparisonRegister().Assign(std::array<uint8_t, kComparisonBytes>{}.data(), kComparisonBytes);
    instruction.ForEachRun(compare);
  }
}

void SelectLanes(const Extent& extent, Strided dst, std::optional<Strided> bits,
                 std::initializer_list<Strided> sources, const void* scalar, SELMODE mode, Site site) {
  constexpr int64_t kScratchBytes = 8 * 1024 - kUbKeptBack;
  kFloats.Require(dst.dtype, "Select", site);
  if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) != (scalar != nullptr)) {
    Fail(site, Rule::kRange, "Select takes a scalar in VSEL_TENSOR_SCALAR_MODE, and in no other mode");
  }
  const bool rereads_bits = mode == SELMODE::VSEL_CMPMASK_SPR;
  if (!rereads_bits) Core::Current().ub().RequireSpare(kScratchBytes, "Select in this mode", site);

  const int64_t size = BytesOf(dst.dtype, 1), per_repeat = PerRepeat(dst.dtype);
  const Lanes lanes = Lanes::Of(extent, per_repeat, site);
  if (lanes.Repeats() == 0) return;
  const Elementwise instruction({"Select", site}, lanes, dst, sources);
  instruction.CheckUsualStrides();
  const auto select = [&](const Run& run) {
    const Bytes from = bits ? Bytes::At(bits->start.byte) : ComparisonRegister();
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t bit = rereads_bits ? (run.index + i) % per_repeat : run.index + i;
      const bool first = from.data[bit / 8] >> bit % 8 & 1;
      const Bytes to = run.dst + i * size;
      first || !scalar ? to.Assign(run.sources[first ? 0 : 1] + i * size, size) : to.Assign(scalar, size);
      if (!IsBitDefined(from, bit)) std::memset(to.flags, 1, size);
    }
  };
  if (!bits) return void(instruction.ForEachRun(select));
  const int64_t used = rereads_bits ? std::min(per_repeat, lanes.width)
                                    : (lanes.rows - 1) * per_repeat + lanes.Width(lanes.rows - 1);
  instruction.ForEachRun(select, {{kRead, bits->start, DivideUp(used, 8)}});
}

void MoveComparison(LocalAddress tensor, Access access, Site site) {
  const char* name = access == kWrite ? "GetCmpMask" : "SetCmpMask";
  if (!Core::Current().Issue({name, site, kVector, 1, {{access, tensor, kComparisonBytes}}})) return;
  const Bytes bytes = Bytes::At(tensor.byte);
  access == kWrite ? bytes.Assign(ComparisonRegister(), kComparisonBytes)
                   : ComparisonRegister().Assign(bytes, kComparisonBytes);
}

}  // namespace mco::emulator
