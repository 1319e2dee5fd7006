// The vendor's library of functions on the rows of a matrix in UB.
#pragma once

#include "ascendc/library.h"
#include "ascendc/reduce.h"
#include "kernel_tiling/kernel_tiling.h"

namespace AscendC {

// `outter` rows of `inner` elements, of which the first `n` count.
struct SumParams {
  uint32_t outter = 1;
  uint32_t inner;
  uint32_t n;
};

using MeanParams = SumParams;

// With its padding, and without.
struct SoftMaxShapeInfo {
  uint32_t srcM = 0;
  uint32_t srcK = 0;
  uint32_t oriSrcM = 0;
  uint32_t oriSrcK = 0;
};

struct SelectWithBytesMaskShapeInfo {
  uint32_t firstAxis = 0;
  uint32_t srcLastAxis = 0;
  uint32_t maskLastAxis = 0;
};

// Which of two axes is reduced (R), and which stays (A).
namespace Pattern::Reduce {
struct AR;
struct RA;
}  // namespace Pattern::Reduce

}  // namespace AscendC

namespace mco::emulator {

// `rows` of `width` elements, which start `pitch` elements apart.
struct Matrix {
  Strided tensor;
  int64_t rows;
  int64_t width;
  int64_t pitch;
};

struct LibraryCall {
  const char* name;
  Scratch scratch;
  Site site;
};

enum class Statistic { kSum, kMean, kMax, kMin };

void Summarise(const LibraryCall& call, Statistic statistic, bool down_columns, Strided dst,
               const Matrix& src);
void Stretch(const LibraryCall& call, const Matrix& dst, const Matrix& src, int axis);
Matrix MatrixOf(Strided tensor, const SoftMaxTiling& tiling, const AscendC::SoftMaxShapeInfo& shape);
void Softmax(const LibraryCall& call, Strided dst, const Matrix& src,
             std::initializer_list<Strided> sum_and_max);
void SoftmaxGradient(const LibraryCall& call, Strided dst, Strided gradient, const Matrix& softmax,
                     bool only_sums);
void SelectByBytes(const LibraryCall& call, const Matrix& dst, Strided src, const void* scalar,
                   bool scalar_if_set, const Matrix& mask);

template <class T, int kRank>
Matrix MatrixOf(const AscendC::LocalTensor<T>& tensor, const uint32_t* shape) {
  static_assert(kRank == 1 || kRank == 2, "Broadcast takes one or two axes");
  return {tensor, kRank == 1 ? 1 : shape[0], shape[kRank - 1], shape[kRank - 1]};
}

}  // namespace mco::emulator

#define MCO_TENSOR const LocalTensor<T>&
#define MCO_SITE emu::Site site = emu::Here()

// Each function has a form with a tensor for scratch, and one without.
#define MCO_BOTH_FORMS(DEFINE, ...) \
  DEFINE((), {}, __VA_ARGS__)       \
  DEFINE((const LocalTensor<uint8_t>& scratch, ), scratch, __VA_ARGS__)

#define MCO_BROADCAST(parameter, scratch, Name)                                                   \
  template <class T, int32_t kRank, int32_t kAxis, bool = false>                                  \
  void Name(MCO_TENSOR dst, MCO_TENSOR src, const uint32_t* dst_shape, const uint32_t* src_shape, \
            MCO_UNWRAP parameter MCO_SITE) {                                                      \
    emu::Stretch({#Name, scratch, site}, emu::MatrixOf<T, kRank>(dst, dst_shape),                 \
                 emu::MatrixOf<T, kRank>(src, src_shape), kAxis + 2 - kRank);                     \
  }

#define MCO_OF_EACH_ROW(parameter, scratch, Name, ...)                                           \
  template <class T, __VA_ARGS__>                                                                \
  void Name(MCO_TENSOR dst, MCO_TENSOR src, MCO_UNWRAP parameter const SumParams& p, MCO_SITE) { \
    emu::Summarise({#Name, scratch, site}, emu::Statistic::k##Name, false, dst,                  \
                   {src, p.outter, p.n, p.inner});                                               \
  }

#define MCO_ALONG_AN_AXIS(parameter, scratch, Name)                                                          \
  template <class T, class Axes, bool = false>                                                               \
  void Reduce##Name(MCO_TENSOR dst, MCO_TENSOR src, MCO_UNWRAP parameter const uint32_t* shape, bool padded, \
                    MCO_SITE) {                                                                              \
    constexpr int64_t kPerBlock = emu::kBlockBytes / sizeof(T);                                              \
    const int64_t pitch = padded ? (shape[1] + kPerBlock - 1) / kPerBlock * kPerBlock : shape[1];            \
    emu::Summarise({"Reduce" #Name, scratch, site}, emu::Statistic::k##Name,                                 \
                   std::is_same_v<Axes, Pattern::Reduce::RA>, dst, {src, shape[0], shape[1], pitch});        \
  }

#define MCO_SOFTMAX(parameter, scratch, ...)                                                         \
  template <class T, bool = false, bool = false>                                                     \
  void SoftMax(MCO_TENSOR dst, MCO_TENSOR src, MCO_UNWRAP parameter const SoftMaxTiling& tiling,     \
               const SoftMaxShapeInfo& shape = {}, MCO_SITE) {                                       \
    emu::Softmax({"SoftMax", scratch, site}, dst, emu::MatrixOf(src, tiling, shape), {});            \
  }                                                                                                  \
  template <class T, bool = false, bool = false, class U>                                            \
  void SoftMax(MCO_TENSOR dst, const LocalTensor<U>& sum, const LocalTensor<U>& max, MCO_TENSOR src, \
               MCO_UNWRAP parameter const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {}, \
               MCO_SITE) {                                                                           \
    emu::Softmax({"SoftMax", scratch, site}, dst, emu::MatrixOf(src, tiling, shape), {sum, max});    \
  }                                                                                                  \
  template <class T, bool = false>                                                                   \
  void SoftmaxGrad(MCO_TENSOR dst, MCO_TENSOR gradient, MCO_TENSOR softmax,                          \
                   MCO_UNWRAP parameter const SoftMaxTiling& tiling, bool only_sums = false,         \
                   const SoftMaxShapeInfo& shape = {}, MCO_SITE) {                                   \
    emu::SoftmaxGradient({"SoftmaxGrad", scratch, site}, dst, gradient,                              \
                         emu::MatrixOf(softmax, tiling, shape), only_sums);                          \
  }

// The second operand is taken where the mask's element is not 0.
#define MCO_SELECT(Name, scalar_if_set, ...)                                                              \
  template <class T, class U, bool = true>                                                                \
  void Name(MCO_TENSOR dst, __VA_ARGS__, const LocalTensor<U>& mask, const LocalTensor<uint8_t>& scratch, \
            const SelectWithBytesMaskShapeInfo& p, MCO_SITE) {                                            \
    emu::SelectByBytes({#Name, scratch, site}, {dst, p.firstAxis, p.srcLastAxis, p.srcLastAxis}, src,     \
                       &scalar, scalar_if_set, {mask, p.firstAxis, p.srcLastAxis, p.maskLastAxis});       \
  }

namespace AscendC {

MCO_BOTH_FORMS(MCO_BROADCAST, Broadcast)
MCO_BOTH_FORMS(MCO_BROADCAST, BroadCast)
MCO_BOTH_FORMS(MCO_OF_EACH_ROW, Sum, int32_t = -1, bool = false, bool = false)
MCO_BOTH_FORMS(MCO_OF_EACH_ROW, Mean, class = T, bool = false, bool = false, int32_t = -1)
MCO_BOTH_FORMS(MCO_ALONG_AN_AXIS, Sum)
MCO_BOTH_FORMS(MCO_ALONG_AN_AXIS, Mean)
MCO_BOTH_FORMS(MCO_ALONG_AN_AXIS, Max)
MCO_BOTH_FORMS(MCO_ALONG_AN_AXIS, Min)
MCO_BOTH_FORMS(MCO_SOFTMAX, )
MCO_SELECT(SelectWithBytesMask, true, MCO_TENSOR src, T scalar)
MCO_SELECT(SelectWithBytesMask, false, T scalar, MCO_TENSOR src)
MCO_SELECT(Select, true, MCO_TENSOR src, T scalar)
MCO_SELECT(Select, false, T scalar, MCO_TENSOR src)

}  // namespace AscendC

#undef MCO_TENSOR
#undef MCO_SITE
#undef MCO_BOTH_FORMS
#undef MCO_BROADCAST
#undef MCO_OF_EACH_ROW
#undef MCO_ALONG_AN_AXIS
#undef MCO_SOFTMAX
#undef MCO_SELECT
