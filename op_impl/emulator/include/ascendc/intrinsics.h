// The compiler's built-in functions that kernels use beside Ascend C. A __ubuf__ pointer is a byte's number.
#pragma once

#include "ascendc/copy.h"
#include "ascendc/elementwise.h"
#include "ascendc/global.h"
#include "ascendc/reduce.h"

namespace mco::emulator {

template <class T>
AscendC::LocalTensor<T> TensorAt(T* pointer) {
  return {Core::Current().ub().Locate(reinterpret_cast<intptr_t>(pointer)), 0};
}

template <class T>
AscendC::GlobalTensor<T> GlobalAt(T* pointer) {
  AscendC::GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(pointer);
  return tensor;
}

}  // namespace mco::emulator

#define MCO_SITE mco::emulator::Site site = mco::emulator::Here()
#define MCO_AT mco::emulator::TensorAt

inline void set_flag(pipe_t from, pipe_t to, int32_t id, MCO_SITE) {
  mco::emulator::Core::Current().ordering().SetFlag({mco::emulator::Pipe(from), mco::emulator::Pipe(to)}, id,
                                                    site);
}

inline void wait_flag(pipe_t from, pipe_t to, int32_t id, MCO_SITE) {
  mco::emulator::Core::Current().ordering().WaitFlag({mco::emulator::Pipe(from), mco::emulator::Pipe(to)}, id,
                                                     site);
}

using std::abs, std::sqrt;

inline int64_t get_block_idx() { return AscendC::GetBlockIdx(); }
inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
inline int64_t get_subblockid() { return AscendC::GetSubBlockIdx(); }
inline int64_t get_subblockdim() { return AscendC::GetSubBlockNum(); }
inline int64_t get_acc_val(MCO_SITE) { return AscendC::GetAccVal(site); }
inline int64_t get_max_min_cnt(MCO_SITE) { return mco::emulator::ReadExtreme(site); }
inline void set_atomic_none() { AscendC::SetAtomicNone(); }
inline void set_mask_count() { AscendC::SetMaskCount(); }
inline void set_mask_norm() { AscendC::SetMaskNorm(); }
inline void set_vector_mask(uint64_t high, uint64_t low) { AscendC::SetVectorMask<float>(high, low); }

// With `into_register` the sum over all repeats is left for get_acc_val, and dst is unused.
template <class T>
void vcadd(mco::emulator::Same<T>* dst, T* src, int64_t repeats, int64_t dst_stride, int64_t block_stride,
           int64_t repeat_stride, bool into_register, MCO_SITE) {
  if (into_register) {
    return mco::emulator::SumIntoRegister({"vcadd", AscendC::ReduceType::SUM, site}, {0, repeats, false},
                                          {MCO_AT(src), block_stride, repeat_stride});
  }
  AscendC::WholeReduceSum<T, false>(MCO_AT(dst), MCO_AT(src), 0, repeats, dst_stride, block_stride,
                                    repeat_stride, site);
}

#define MCO_REDUCTION(name, Call)                                                                          \
  template <class T>                                                                                       \
  void name(T* dst, T* src, int64_t repeats, int64_t dst_stride, int64_t block_stride,                     \
            int64_t repeat_stride, MCO_SITE) {                                                             \
    AscendC::Call<T, false>(MCO_AT(dst), MCO_AT(src), repeats, 0, dst_stride, block_stride, repeat_stride, \
                            site);                                                                         \
  }

#define MCO_STRIDES int64_t dst_block, int64_t src_block, int64_t dst_repeat, int64_t src_repeat

#define MCO_UNARY(name, Call)                                                      \
  template <class T>                                                               \
  void name(T* dst, T* src, int64_t repeats, MCO_STRIDES, MCO_SITE) {              \
    AscendC::Call<T, false>(MCO_AT(dst), MCO_AT(src), 0, repeats,                  \
                            {dst_block, src_block, dst_repeat, src_repeat}, site); \
  }

#define MCO_WITH_SCALAR(name, Call)                                                                  \
  template <class T>                                                                                 \
  void name(T* dst, T* src, mco::emulator::Same<T> scalar, int64_t repeats, MCO_STRIDES, MCO_SITE) { \
    AscendC::Call<T, false>(MCO_AT(dst), MCO_AT(src), scalar, 0, repeats,                            \
                            {dst_block, src_block, dst_repeat, src_repeat}, site);                   \
  }

#define MCO_BINARY(name, Call)                                                                            \
  template <class T>                                                                                      \
  void name(T* dst, T* src0, T* src1, int64_t repeats, int64_t dst_block, int64_t src0_block,             \
            int64_t src1_block, int64_t dst_repeat, int64_t src0_repeat, int64_t src1_repeat, MCO_SITE) { \
    AscendC::Call<T, false>(MCO_AT(dst), MCO_AT(src0), MCO_AT(src1), 0, repeats,                          \
                            {dst_block, src0_block, src1_block, dst_repeat, src0_repeat, src1_repeat},    \
                            site);                                                                        \
  }

// clang-format off
MCO_REDUCTION(vcgadd, BlockReduceSum) MCO_REDUCTION(vcgmax, BlockReduceMax) MCO_REDUCTION(vcgmin, BlockReduceMin)
MCO_REDUCTION(vcpadd, PairReduceSum)
MCO_UNARY(vabs, Abs) MCO_UNARY(vexp, Exp) MCO_UNARY(vln, Ln) MCO_UNARY(vsqrt, Sqrt) MCO_UNARY(vrsqrt, Rsqrt)
MCO_UNARY(vrec, Reciprocal) MCO_UNARY(vrelu, Relu) MCO_UNARY(vnot, Not)
MCO_WITH_SCALAR(vadds, Adds) MCO_WITH_SCALAR(vmuls, Muls) MCO_WITH_SCALAR(vmaxs, Maxs) MCO_WITH_SCALAR(vmins, Mins)
MCO_BINARY(vadd, Add) MCO_BINARY(vsub, Sub) MCO_BINARY(vmul, Mul) MCO_BINARY(vdiv, Div) MCO_BINARY(vmax, Max)
MCO_BINARY(vmin, Min) MCO_BINARY(vand, And) MCO_BINARY(vor, Or)
    // clang-format on

    template <class T>
    void vector_dup(T* dst, mco::emulator::Same<T> scalar, int64_t repeats, int64_t block_stride,
                    int64_t /* unused */, int64_t repeat_stride, int64_t /* unused */, MCO_SITE) {
  AscendC::Duplicate<T, false>(MCO_AT(dst), scalar, 0, repeats, block_stride, repeat_stride, site);
}

#define MCO_GM mco::emulator::GlobalAt

#define MCO_COPY(name, to, from)                                                             \
  inline void name(void* dst, void* src, uint8_t /* unused */, int64_t rows, int64_t blocks, \
                   int64_t src_gap, int64_t dst_gap, MCO_SITE) {                             \
    DataCopy(to(static_cast<uint8_t*>(dst)), from(static_cast<uint8_t*>(src)),               \
             {rows, blocks, src_gap, dst_gap}, site);                                        \
  }

MCO_COPY(copy_gm_to_ubuf, MCO_AT, MCO_GM)
MCO_COPY(copy_ubuf_to_gm, MCO_GM, MCO_AT)
MCO_COPY(copy_ubuf_to_ubuf, MCO_AT, MCO_AT)

#define MCO_INNER_COPY(Name, Call, to, from)                  \
  template <class T, class Params = DataCopyParams>           \
  void Name(T* dst, T* src, const Params& params, MCO_SITE) { \
    Call(to(dst), from(src), params, site);                   \
  }

// The layer under Ascend C's calls, which the vendor's own kernels sometimes use.
namespace AscendC {

MCO_INNER_COPY(DataCopyGM2UBImpl, DataCopy, MCO_AT, MCO_GM)
MCO_INNER_COPY(DataCopyUB2GMImpl, DataCopy, MCO_GM, MCO_AT)
MCO_INNER_COPY(DataCopyUB2UBImpl, DataCopy, MCO_AT, MCO_AT)
MCO_INNER_COPY(DataCopyPadUB2GMImpl, DataCopyPad, MCO_GM, MCO_AT)

template <class T, class Params, class Padding>
void DataCopyPadGm2UBImpl(T* dst, T* src, const Params& params, const Padding& padding, MCO_SITE) {
  DataCopyPad(MCO_AT(dst), MCO_GM(src), params, padding, site);
}

template <class T>
void DuplicateImpl(T* dst, const T& scalar, int64_t count, MCO_SITE) {
  Duplicate(MCO_AT(dst), scalar, count, site);
}

}  // namespace AscendC

#undef MCO_SITE
#undef MCO_AT
#undef MCO_REDUCTION
#undef MCO_STRIDES
#undef MCO_UNARY
#undef MCO_WITH_SCALAR
#undef MCO_BINARY
#undef MCO_COPY
#undef MCO_INNER_COPY
#undef MCO_GM
