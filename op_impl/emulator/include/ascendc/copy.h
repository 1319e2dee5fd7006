// Copies between global memory and UB, and within UB.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

// `blockCount` rows, with gaps between them. For DataCopy all is in 32-byte blocks. For DataCopyPad the
// length, and the gap in global memory, are in bytes.
struct DataCopyParams {
  constexpr DataCopyParams() = default;
  constexpr DataCopyParams(int64_t count, int64_t length, int64_t src_gap, int64_t dst_gap)
      : blockCount(count), blockLen(length), srcStride(src_gap), dstStride(dst_gap) {}

  int64_t blockCount = 1;
  int64_t blockLen = 0;
  union {
    int64_t srcStride = 0;
    int64_t srcGap;
  };
  union {
    int64_t dstStride = 0;
    int64_t dstGap;
  };
};

// The same, with 32 bits for the length and the gaps in place of 16.
struct DataCopyExtParams {
  constexpr DataCopyExtParams() = default;
  constexpr DataCopyExtParams(int64_t count, int64_t length, int64_t src_gap, int64_t dst_gap,
                              int64_t reserved)
      : blockCount(count), blockLen(length), srcStride(src_gap), dstStride(dst_gap), rsv(reserved) {}

  int64_t blockCount = 1;
  int64_t blockLen = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
  int64_t rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  constexpr DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool pad, int64_t left, int64_t right, T value)
      : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}

  bool isPad = false;
  int64_t leftPadding = 0;  // elements
  int64_t rightPadding = 0;
  T paddingValue{};
};

// Its value is the element's bits.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
  using DataCopyPadExtParams::DataCopyPadExtParams;
};

struct CopyRepeatParams {
  constexpr CopyRepeatParams() = default;
  constexpr CopyRepeatParams(int64_t dst_block, int64_t src_block, int64_t dst_repeat, int64_t src_repeat)
      : dstStride(dst_block), srcStride(src_block), dstRepeatSize(dst_repeat), srcRepeatSize(src_repeat) {}

  int64_t dstStride = 0;
  int64_t srcStride = 0;
  int64_t dstRepeatSize = 8;
  int64_t srcRepeatSize = 8;
};

}  // namespace AscendC

namespace mco::emulator {

// One row of `bytes`, for DataCopy.
AscendC::DataCopyParams InBlocks(int64_t bytes, Site site);
AscendC::DataCopyExtParams Extended(const AscendC::DataCopyParams& params, Site site);

void CopyBlocks(LocalAddress dst, GlobalAddress src, const AscendC::DataCopyParams& params, Site site);
void CopyBlocks(GlobalAddress dst, LocalAddress src, const AscendC::DataCopyParams& params, Site site);
void CopyBlocks(LocalAddress dst, LocalAddress src, const AscendC::DataCopyParams& params, Site site);
void CopyBytes(LocalAddress dst, GlobalAddress src, int64_t element_bytes,
               const AscendC::DataCopyExtParams& params, const AscendC::DataCopyPadParams& pad, Site site);
void CopyBytes(GlobalAddress dst, LocalAddress src, int64_t element_bytes,
               const AscendC::DataCopyExtParams& params, Site site);
void CopyLanes(const Extent& extent, Strided dst, Strided src, Site site);

template <class T>
uint64_t BitsOfValue(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

}  // namespace mco::emulator

#define MCO_DATA_COPY(To, From)                                                                       \
  template <class T>                                                                                  \
  void DataCopy(const To<T>& dst, const From<T>& src, const DataCopyParams& params,                   \
                emu::Site site = emu::Here()) {                                                       \
    emu::CopyBlocks(dst.emulated(), src.emulated(), params, site);                                    \
  }                                                                                                   \
  template <class T>                                                                                  \
  void DataCopy(const To<T>& dst, const From<T>& src, uint32_t count, emu::Site site = emu::Here()) { \
    DataCopy(dst, src, emu::InBlocks(emu::BytesOf(emu::kDTypeOf<T>, count), site), site);             \
  }

namespace AscendC {

MCO_DATA_COPY(LocalTensor, GlobalTensor)
MCO_DATA_COPY(GlobalTensor, LocalTensor)
MCO_DATA_COPY(LocalTensor, LocalTensor)

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& pad, emu::Site site = emu::Here()) {
  emu::CopyBytes(dst.emulated(), src.emulated(), sizeof(T), params,
                 {pad.isPad, pad.leftPadding, pad.rightPadding, emu::BitsOfValue(pad.paddingValue)}, site);
}

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& params,
                 const DataCopyPadParams& pad, emu::Site site = emu::Here()) {
  emu::CopyBytes(dst.emulated(), src.emulated(), sizeof(T), emu::Extended(params, site), pad, site);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 emu::Site site = emu::Here()) {
  emu::CopyBytes(dst.emulated(), src.emulated(), sizeof(T), params, site);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& params,
                 emu::Site site = emu::Here()) {
  DataCopyPad(dst, src, emu::Extended(params, site), site);
}

// For DataCopyPad without isPad.
template <class T>
void SetPadValue(T value) {
  emu::Core::Current().registers().padding = emu::BitsOfValue(value);
}

template <class T, bool kSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Mask mask, int64_t repeats,
          const CopyRepeatParams& p, emu::Site site = emu::Here()) {
  emu::CopyLanes({mask, repeats, kSetMask}, {dst, p.dstStride, p.dstRepeatSize},
                 {src, p.srcStride, p.srcRepeatSize}, site);
}

}  // namespace AscendC

#undef MCO_DATA_COPY
