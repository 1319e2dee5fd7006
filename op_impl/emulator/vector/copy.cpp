#include "ascendc/copy.h"

#include "ascendc/global.h"
#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

using AscendC::DataCopyExtParams;
using AscendC::DataCopyParams;

constexpr int64_t kMostRows = 4095;

void CheckBytes(const DataCopyExtParams& params, int64_t element_bytes, Site site) {
  RequireRange(site, "blockCount", params.blockCount, 0, kMostRows);
  RequireRange(site, "blockLen", params.blockLen, 0, 2097151);
  RequireRange(site, "srcStride", params.srcStride, 0, UINT32_MAX);
  RequireRange(site, "dstStride", params.dstStride, 0, UINT32_MAX);
  if (params.blockLen % element_bytes != 0) {
    Fail(site, Rule::kCopyLength, "blockLen is ", params.blockLen, " bytes, which is not whole elements");
  }
}

// One side of a DataCopy.
template <class Operand, class Address>
Operand InWholeBlocks(Access access, Address start, const DataCopyParams& params, Site site) {
  const DataCopyExtParams p = Extended(params, site);
  const int64_t gap = access == kWrite ? p.dstStride : p.srcStride;
  return {access, start, p.blockLen * kBlockBytes, p.blockCount, (p.blockLen + gap) * kBlockBytes};
}

// Each row lands `skip` bytes into its row of UB. The rest of that is `padding`, or else counts as undefined,
// though it repeats the row's first element as the chip's does.
void CopyIn(const char* name, const LocalOperand& to, const GlobalOperand& from, Site site, int64_t skip = 0,
            std::optional<uint64_t> padding = {}, int64_t element_bytes = 1) {
  Core& core = Core::Current();
  if (!core.Issue({name, site, kMte2, 0, {to}, {from}})) return;
  const uint8_t* source = core.grid().memory().data(from.start.byte);
  for (int64_t row = 0; row < to.rows; ++row) {
    const Bytes start = Bytes::At(to.ByteAt(row, 0));
    uint64_t filler = padding.value_or(0);
    const auto pad = [&](int64_t at, int64_t end) {
      for (; at < end; at += element_bytes) (start + at).Assign(&filler, element_bytes, !padding);
    };
    const int64_t bytes =
        core.grid().memory().BytesInside(from.start.byte + row * from.pitch, from.row_bytes);
    if (!padding && bytes >= element_bytes) std::memcpy(&filler, source + row * from.pitch, element_bytes);
    pad(0, skip);
    (start + skip).Assign(source + row * from.pitch, bytes);
    core.grid().memory().MarkUnwritten(from.start.byte + row * from.pitch, bytes, start.flags + skip);
    pad(skip + bytes, to.row_bytes);
  }
}

template <class Number>
void Accumulate(AtomicOperation operation, DType dtype, uint8_t* to, const uint8_t* from, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += BytesOf(dtype, 1)) {
    const Number a = LoadOne<Number>(dtype, to + at), b = LoadOne<Number>(dtype, from + at);
    const Number result = operation == AtomicOperation::kAdd   ? a + b
                          : operation == AtomicOperation::kMax ? Larger(a, b)
                                                               : Smaller(a, b);
    Store(dtype, &result, to + at, 1);
  }
}

// Without data it gives the benefit of the doubt.
bool HoldsZeros(const LocalOperand& operand) {
  Core& core = Core::Current();
  if (core.tracing()) return true;
  if (operand.start.byte < 0 || operand.End() > core.ub().peak_bytes()) return false;
  return std::all_of(core.ub().data(operand.start.byte), core.ub().data(operand.End()), std::logical_not());
}

void CopyOut(const char* name, GlobalOperand to, LocalOperand from, Site site) {
  Core& core = Core::Current();
  GlobalMemory& memory = core.grid().memory();
  const Core::Registers& registers = core.registers();
  if (registers.atomic && !registers.atomic_dtype)
    Fail(site, Rule::kUninitialised, "an atomic copy needs a dtype, from SetAtomicType");
  to.sharing = registers.atomic ? Sharing::kAtomic : HoldsZeros(from) ? Sharing::kZeros : Sharing::kNone;
  // What a tail writes beyond its tensor is dropped, and so need not be defined.
  if (GlobalMemory::TensorAt(to.start.byte) < memory.tensors().size()) {
    const int64_t beyond =
        to.row_bytes - memory.BytesInside(to.start.byte + (to.rows - 1) * to.pitch, to.row_bytes);
    if (beyond < to.row_bytes) from.short_by = beyond;
  }
  if (!core.Issue({name, site, kMte3, 0, {from}, {to}})) return;
  for (int64_t row = 0; row < to.rows; ++row) {
    uint8_t* target = memory.data(to.start.byte) + row * to.pitch;
    const uint8_t* source = core.ub().data(from.ByteAt(row, 0));
    const int64_t bytes = memory.BytesInside(to.start.byte + row * to.pitch, to.row_bytes);
    if (registers.atomic) {
      const auto accumulate = IsFloating(*registers.atomic_dtype) ? Accumulate<float> : Accumulate<int64_t>;
      accumulate(*registers.atomic, *registers.atomic_dtype, target, source, bytes);
    } else {
      std::memcpy(target, source, bytes);
    }
  }
}

LocalOperand Element(Access access, LocalAddress at, int64_t bytes) {
  return {access, at, bytes, 1, 0, kBlockBytes, bytes};
}

}  // namespace

DataCopyParams InBlocks(int64_t bytes, Site site) {
  if (bytes % kBlockBytes != 0) {
    Fail(site, Rule::kCopyLength, "DataCopy would round ", bytes,
         " bytes down to a multiple of 32; use DataCopyPad");
  }
  return {1, bytes / kBlockBytes, 0, 0};
}

DataCopyExtParams Extended(const DataCopyParams& params, Site site) {
  RequireRange(site, "blockCount", params.blockCount, 0, kMostRows);
  RequireRange(site, "blockLen", params.blockLen, 0, UINT16_MAX);
  RequireRange(site, "srcStride", params.srcStride, 0, UINT16_MAX);
  RequireRange(site, "dstStride", params.dstStride, 0, UINT16_MAX);
  return {params.blockCount, params.blockLen, params.srcStride, params.dstStride, 0};
}

void CopyBlocks(LocalAddress dst, GlobalAddress src, const DataCopyParams& params, Site site) {
  CopyIn("DataCopy", InWholeBlocks<LocalOperand>(kWrite, dst, params, site),
         InWholeBlocks<GlobalOperand>(kRead, src, params, site), site);
}

void CopyBlocks(GlobalAddress dst, LocalAddress src, const DataCopyParams& params, Site site) {
  CopyOut("DataCopy", InWholeBlocks<GlobalOperand>(kWrite, dst, params, site),
          InWholeBlocks<LocalOperand>(kRead, src, params, site), site);
}

// Within UB, a copy runs on the vector pipe.
void CopyBlocks(LocalAddress dst, LocalAddress src, const DataCopyParams& params, Site site) {
  LocalOperand to = InWholeBlocks<LocalOperand>(kWrite, dst, params, site),
               from = InWholeBlocks<LocalOperand>(kRead, src, params, site);
  to.hidden = from.hidden = true;
  const int64_t cycles = to.rows * DivideUp(to.row_bytes, kRepeatBytes);
  if (!Core::Current().Issue({"DataCopy", site, kVector, cycles, {to, from}, {}, true})) return;
  CheckOverlap({"DataCopy", site}, to, from, true);
  for (int64_t row = 0; row < to.rows; ++row)
    Bytes::At(to.ByteAt(row, 0)).Assign(Bytes::At(from.ByteAt(row, 0)), to.row_bytes);
}

void CopyBytes(LocalAddress dst, GlobalAddress src, int64_t element_bytes, const DataCopyExtParams& params,
               const AscendC::DataCopyPadParams& pad, Site site) {
  CheckBytes(params, element_bytes, site);
  RequireRange(site, "leftPadding", pad.leftPadding, 0, kBlockBytes / element_bytes);
  RequireRange(site, "rightPadding", pad.rightPadding, 0, kBlockBytes / element_bytes);
  if (params.blockLen == 0) return;
  const int64_t left = pad.leftPadding * element_bytes, right = pad.rightPadding * element_bytes;
  const int64_t row_bytes = WholeBlocks(left + params.blockLen + right);
  std::optional<uint64_t> padding = Core::Current().registers().padding;
  if (pad.isPad) padding = pad.paddingValue;
  if (left + right == 0) padding.reset();
  CopyIn("DataCopyPad",
         {kWrite, dst, row_bytes, params.blockCount, row_bytes + params.dstStride * kBlockBytes},
         {kRead, src, params.blockLen, params.blockCount, params.blockLen + params.srcStride}, site, left,
         padding, element_bytes);
}

void CopyBytes(GlobalAddress dst, LocalAddress src, int64_t element_bytes, const DataCopyExtParams& params,
               Site site) {
  CheckBytes(params, element_bytes, site);
  const int64_t ub_pitch = WholeBlocks(params.blockLen) + params.srcStride * kBlockBytes;
  CopyOut("DataCopyPad",
          {kWrite, dst, params.blockLen, params.blockCount, params.blockLen + params.dstStride},
          {kRead, src, params.blockLen, params.blockCount, ub_pitch}, site);
}

void CopyLanes(const Extent& extent, Strided dst, Strided src, Site site) {
  kWords.Require(dst.dtype, "Copy", site);
  CheckStrides(dst, kWrite, UINT16_MAX, kMostRows, site);
  CheckStrides(src, kRead, UINT16_MAX, kMostRows, site);
  RequireRange(site, "repeatTimes", extent.repeats, 0, UINT8_MAX);
  Lanes lanes = Lanes::Of(extent, PerRepeat(dst.dtype), site);
  // Unlike other instructions, Copy takes a count as the length of each repeat.
  const Core::Registers& registers = Core::Current().registers();
  if (*registers.mask_is_count)
    lanes = {lanes.per_repeat, static_cast<int64_t>(registers.mask[0]), extent.repeats};
  Elementwise({"Copy", site, 1, true}, lanes, dst, {src}).ForEachRun([&](const Run& run) {
    run.dst.Assign(run.sources[0], BytesOf(dst.dtype, run.count));
  });
}

void ReadScalar(LocalAddress at, void* value, int64_t bytes, Site site) {
  Core& core = Core::Current();
  if (core.Issue({"GetValue", site, kScalar, 0, {Element(kRead, at, bytes)}}))
    std::memcpy(value, core.ub().data(at.byte), bytes);
}

void ReadScalar(GlobalAddress at, void* value, int64_t bytes, Site site) {
  Core& core = Core::Current();
  core.Issue({"GetValue", site, kScalar, 0, {}, {{kRead, at, bytes}}});
  if (const uint8_t* data = core.grid().memory().data(at.byte)) std::memcpy(value, data, bytes);
}

void WriteScalar(LocalAddress at, const void* value, int64_t bytes, Site site) {
  if (Core::Current().Issue({"SetValue", site, kScalar, 0, {Element(kWrite, at, bytes)}}))
    Bytes::At(at.byte).Assign(value, bytes);
}

void WriteScalar(GlobalAddress at, const void* value, int64_t bytes, Site site) {
  Core& core = Core::Current();
  if (core.Issue({"SetValue", site, kScalar, 0, {}, {{kWrite, at, bytes}}}))
    std::memcpy(core.grid().memory().data(at.byte), value, bytes);
}

void SetAtomicDType(DType dtype, Site site) {
  DTypeSet{DType::kInt8, DType::kInt16, DType::kInt32, DType::kHalf, DType::kBfloat16, DType::kFloat}.Require(
      dtype, "atomic copy", site);
  Core::Current().registers().atomic_dtype = dtype;
}

// It fills the UB above all buffers, and copies that as often as it takes.
void FillGlobal(const char* name, GlobalAddress dst, DType dtype, const void* value, int64_t count,
                Site site) {
  kWords.Require(dtype, name, site);
  Core& core = Core::Current();
  const int64_t size = BytesOf(dtype, 1), bytes = count * size;
  if (bytes == 0) return;
  LocalOperand spare =
      core.ub().PlaceSpare(std::min<int64_t>(WholeBlocks(bytes), UINT8_MAX * kRepeatBytes), name, site);
  core.ordering().Await(kVector, core.ordering().Signal(kMte3));
  if (core.Issue({name, site, kVector, DivideUp(spare.row_bytes, kRepeatBytes), {spare}})) {
    for (int64_t at = 0; at < spare.row_bytes; at += size)
      Bytes::At(spare.start.byte + at).Assign(value, size);
  }
  core.ordering().Await(kMte3, core.ordering().Signal(kVector));
  for (int64_t done = 0; done < bytes; done += spare.row_bytes) {
    const int64_t length = std::min(spare.row_bytes, bytes - done);
    CopyOut(name, {kWrite, {dst.byte + done, dst.bypass_l2, dst.float_bytes}, length},
            {kRead, spare.start, length}, site);
  }
  core.ordering().Barrier(kMte3);
}

}  // namespace mco::emulator
