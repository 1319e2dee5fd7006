// Comparisons, which give a bit for each element, and Select, which takes such bits.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

}  // namespace AscendC

namespace mco::emulator {

// With one source, `scalar` stands for the second. Bits that are in no tensor are in the core's register.
void CompareLanes(const Extent& extent, std::optional<Strided> bits, std::initializer_list<Strided> sources,
                  const void* scalar, AscendC::CMPMODE mode, Site site);
void SelectLanes(const Extent& extent, Strided dst, std::optional<Strided> bits,
                 std::initializer_list<Strided> sources, const void* scalar, AscendC::SELMODE mode,
                 Site site);
void MoveComparison(LocalAddress tensor, Access access, Site site);

}  // namespace mco::emulator

#define MCO_COMPARE_WITH_SCALAR(Name)                                                                    \
  template <class T, class U>                                                                            \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode, int64_t count, \
            emu::Site site = emu::Here()) {                                                              \
    emu::CompareLanes(emu::Extent::Counted(count), dst, {src}, &scalar, mode, site);                     \
  }                                                                                                      \
  template <class T, class U, bool kSetMask = true>                                                      \
  void Name(const LocalTensor<U>& dst, const LocalTensor<T>& src, T scalar, CMPMODE mode, emu::Mask,     \
            int64_t repeats, const UnaryRepeatParams& p, emu::Site site = emu::Here()) {                 \
    emu::CompareLanes({0, repeats}, dst, {{src, p.srcBlkStride, p.srcRepStride}}, &scalar, mode, site);  \
  }

namespace AscendC {

// A comparison into a tensor ignores its mask on this chip.
MCO_COMPARE_WITH_SCALAR(Compares)
MCO_COMPARE_WITH_SCALAR(CompareScalar)

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             int64_t count, emu::Site site = emu::Here()) {
  emu::CompareLanes(emu::Extent::Counted(count), dst, {src0, src1}, nullptr, mode, site);
}

template <class T, class U, bool kSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             emu::Mask, int64_t repeats, const BinaryRepeatParams& p, emu::Site site = emu::Here()) {
  emu::CompareLanes({0, repeats}, dst,
                    {{src0, p.src0BlkStride, p.src0RepStride}, {src1, p.src1BlkStride, p.src1RepStride}},
                    nullptr, mode, site);
}

template <class T, bool kSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode, emu::Mask mask,
             const BinaryRepeatParams& p, emu::Site site = emu::Here()) {
  emu::CompareLanes({mask, 1, kSetMask}, std::nullopt, {{src0, p.src0BlkStride}, {src1, p.src1BlkStride}},
                    nullptr, mode, site);
}

template <class T>
void GetCmpMask(const LocalTensor<T>& dst, emu::Site site = emu::Here()) {
  emu::MoveComparison(dst.emulated(), emu::kWrite, site);
}

template <class T>
void SetCmpMask(const LocalTensor<T>& src, emu::Site site = emu::Here()) {
  emu::MoveComparison(src.emulated(), emu::kRead, site);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, int64_t count, emu::Site site = emu::Here()) {
  emu::SelectLanes(emu::Extent::Counted(count), dst, bits, {src0, src1}, nullptr, mode, site);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0, T src1,
            SELMODE mode, int64_t count, emu::Site site = emu::Here()) {
  emu::SelectLanes(emu::Extent::Counted(count), dst, bits, {src0}, &src1, mode, site);
}

template <class T, class U, bool kSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, emu::Mask mask, int64_t repeats,
            const BinaryRepeatParams& p, emu::Site site = emu::Here()) {
  emu::SelectLanes({mask, repeats}, {dst, p.dstBlkStride, p.dstRepStride}, bits,
                   {{src0, p.src0BlkStride, p.src0RepStride}, {src1, p.src1BlkStride, p.src1RepStride}},
                   nullptr, mode, site);
}

template <class T, class U, bool kSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0, T src1,
            SELMODE mode, emu::Mask mask, int64_t repeats, const BinaryRepeatParams& p,
            emu::Site site = emu::Here()) {
  emu::SelectLanes({mask, repeats}, {dst, p.dstBlkStride, p.dstRepStride}, bits,
                   {{src0, p.src0BlkStride, p.src0RepStride}}, &src1, mode, site);
}

template <class T, SELMODE kMode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            int64_t repeats, const BinaryRepeatParams& p, emu::Site site = emu::Here()) {
  static_assert(kMode == SELMODE::VSEL_CMPMASK_SPR, "Select with an address in SetCmpMask is not emulated");
  emu::SelectLanes({0, repeats, false}, {dst, p.dstBlkStride, p.dstRepStride}, std::nullopt,
                   {{src0, p.src0BlkStride, p.src0RepStride}, {src1, p.src1BlkStride, p.src1RepStride}},
                   nullptr, kMode, site);
}

}  // namespace AscendC

#undef MCO_COMPARE_WITH_SCALAR
