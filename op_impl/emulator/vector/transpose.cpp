#include "ascendc/transpose.h"

#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

constexpr int64_t kSide = AscendC::NCHW_CONV_ADDR_LIST_SIZE;
constexpr DTypeSet kTransposable{DType::kInt8, DType::kUint8, DType::kInt16,  DType::kUint16,
                                 DType::kHalf, DType::kInt32, DType::kUint32, DType::kFloat};

// Moves elements of `size` bytes as if all at once. `places` gives the ith one's destination and source.
template <class Places>
void Permute(int64_t count, int64_t size, Places places) {
  std::vector<uint8_t> data(count * size), flags(count * size);
  const Bytes held{data.data(), flags.data()}, ub = Bytes::At(0);
  for (int64_t i = 0; i < count; ++i) (held + i * size).Assign(ub + places(i).second, size);
  for (int64_t i = 0; i < count; ++i) (ub + places(i).first).Assign(held + i * size, size);
}

}  // namespace

void TransposeMatrices(Strided dst, Strided src, LocalAddress scratch,
                       const AscendC::TransposeParamsExt& params, Site site) {
  using AscendC::TransposeType;
  const bool square = params.transposeType == TransposeType::TRANSPOSE_ND2ND_B16;
  const bool channels_first = params.transposeType == TransposeType::TRANSPOSE_NCHW2NHWC;
  (square ? DTypeSet{DType::kInt16, DType::kUint16, DType::kHalf} : kTransposable)
      .Require(dst.dtype, "such Transpose", site);
  const int64_t size = BytesOf(dst.dtype, 1), channels = square ? kSide : params.cSize;
  const int64_t area = square ? kSide : params.hSize * params.wSize, matrices = square ? 1 : params.nSize;
  RequireRange(site, "nSize", matrices, 0, UINT16_MAX);
  RequireRange(site, "cSize", channels, 0, 4095);
  RequireRange(site, "hSize * wSize", area, 0, 4095);
  if (area * size % kBlockBytes != 0)
    Fail(site, Rule::kAlignment, "Transpose needs hSize * wSize to fill whole blocks");

  const int64_t rows = channels_first ? channels : area, each = channels * area,
                bytes = matrices * each * size;
  const LocalOperand out{kWrite, dst.start, bytes}, in{kRead, src.start, bytes};
  const LocalOperand used{
      kWrite, scratch,
      (channels_first ? channels + 2 : 2 * channels + 1) * (size == 1 ? 2 : 1) * kSide * kBlockBytes};
  Instruction instruction{"Transpose", site, kVector, DivideUp(bytes, kRepeatBytes), {out, in}};
  if (!square) instruction.local.push_back(used);
  Core& core = Core::Current();
  if (!core.Issue(instruction)) return;
  if (!square || out.start.byte != in.start.byte) RequireDisjoint({"Transpose", site}, out, in);
  Permute(matrices * each, size, [&](int64_t i) {
    const int64_t within = i % each, from = i - within + within % rows * (each / rows) + within / rows;
    return std::pair(out.start.byte + i * size, in.start.byte + from * size);
  });
  if (!square) core.ub().Forget(scratch.byte, used.End());
}

void TransposeBlocks(DType dtype, const LocalAddress* dst, const LocalAddress* src,
                     const AscendC::TransDataTo5HDParams& params, Site site) {
  kTransposable.Require(dtype, "TransDataTo5HD", site);
  RequireRange(site, "repeatTimes", params.repeatTimes, 0, UINT8_MAX);
  RequireRange(site, "dstRepStride", params.dstRepStride, 0, UINT16_MAX);
  RequireRange(site, "srcRepStride", params.srcRepStride, 0, UINT16_MAX);
  const int64_t size = BytesOf(dtype, 1), repeats = params.repeatTimes;
  const int64_t row_bytes = size == 1 ? kBlockBytes / 2 : kBlockBytes, per_row = row_bytes / size;
  const auto operand = [&](Access access, LocalAddress start, int64_t stride, bool high) {
    // The chip applies the stride to a single repeat too.
    start.byte += (repeats == 1 ? stride * kBlockBytes : 0) + (high && size == 1 ? row_bytes : 0);
    return LocalOperand{access, start, row_bytes, repeats, stride * kBlockBytes, kBlockBytes, row_bytes};
  };
  Instruction instruction{"TransDataTo5HD", site, kVector, repeats * kSide * row_bytes / kRepeatBytes, {}};
  for (int i = 0; i < kSide; ++i) {
    instruction.local.push_back(operand(kWrite, dst[i], params.dstRepStride, params.dstHighHalf));
    instruction.local.push_back(operand(kRead, src[i], params.srcRepStride, params.srcHighHalf));
  }
  if (!Core::Current().Issue(instruction)) return;
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    Permute(kSide * per_row, size, [&](int64_t i) {
      return std::pair(instruction.local[2 * (i / per_row)].ByteAt(repeat, i % per_row * size),
                       instruction.local[2 * (i % kSide) + 1].ByteAt(repeat, i / kSide * size));
    });
  }
}

}  // namespace mco::emulator
