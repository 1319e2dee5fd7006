// Transposes within UB.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;

enum class TransposeType : uint8_t { TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW };

struct TransposeParamsExt {
  constexpr TransposeParamsExt() = default;
  constexpr TransposeParamsExt(int64_t n, int64_t c, int64_t h, int64_t w, TransposeType type)
      : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}

  int64_t nSize = 0;
  int64_t cSize = 0;
  int64_t hSize = 0;
  int64_t wSize = 0;
  TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16;
};

struct TransDataTo5HDParams {
  constexpr TransDataTo5HDParams() = default;
  constexpr TransDataTo5HDParams(bool dst_high, bool src_high, int64_t repeats, int64_t dst_stride,
                                 int64_t src_stride)
      : dstHighHalf(dst_high),
        srcHighHalf(src_high),
        repeatTimes(repeats),
        dstRepStride(dst_stride),
        srcRepStride(src_stride) {}

  bool dstHighHalf = false;
  bool srcHighHalf = false;
  int64_t repeatTimes = 1;
  int64_t dstRepStride = 0;
  int64_t srcRepStride = 0;
};

}  // namespace AscendC

namespace mco::emulator {

void TransposeMatrices(Strided dst, Strided src, LocalAddress scratch,
                       const AscendC::TransposeParamsExt& params, Site site);
void TransposeBlocks(DType dtype, const LocalAddress* dst, const LocalAddress* src,
                     const AscendC::TransDataTo5HDParams& params, Site site);

}  // namespace mco::emulator

namespace AscendC {

// Of 16 by 16 elements.
template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Site site = emu::Here()) {
  emu::TransposeMatrices(dst, src, {}, {}, site);
}

template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& scratch,
               const TransposeParamsExt& params, emu::Site site = emu::Here()) {
  emu::TransposeMatrices(dst, src, scratch.emulated(), params, site);
}

// Each repeat reads 16 blocks as the rows of a matrix, and writes its transpose to 16 blocks.
// The lists hold tensors, or their addresses from GetPhyAddr.
template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&src)[NCHW_CONV_ADDR_LIST_SIZE], const TransDataTo5HDParams& params,
                    emu::Site site = emu::Here()) {
  emu::LocalAddress to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) to[i] = dst[i].emulated(), from[i] = src[i].emulated();
  emu::TransposeBlocks(emu::kDTypeOf<T>, to, from, params, site);
}

template <class T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& params,
                    emu::Site site = emu::Here()) {
  const emu::UnifiedBuffer& ub = emu::Core::Current().ub();
  emu::LocalAddress to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
  for (int i = 0; i < NCHW_CONV_ADDR_LIST_SIZE; ++i) to[i] = ub.Locate(dst[i]), from[i] = ub.Locate(src[i]);
  emu::TransposeBlocks(emu::kDTypeOf<T>, to, from, params, site);
}

// The same on raw pointers, as some of the vendor's kernels call it.
template <class T>
void TransDataTo5HDImpl(T* const* dst, T* const* src, const TransDataTo5HDParams& params,
                        emu::Site site = emu::Here()) {
  TransDataTo5HD<T>(reinterpret_cast<const uint64_t*>(dst), reinterpret_cast<const uint64_t*>(src), params,
                    site);
}

}  // namespace AscendC
