// What a part of the vocabulary knows of some tokens, and the losses that follow once it is all of it.
#pragma once

#include "cross_entropy_tiling.h"
#include "row_math.h"

namespace mco {

// The exponential of this is 0. Exponents are raised to it before a product, in which 0 * -inf would be NaN.
constexpr float kLeastExponent = -128;

// A float for each token; see PartRow.
struct SoftmaxPart {
  LocalTensor<float> peak;
  LocalTensor<float> total;
  LocalTensor<float> at_label;
  LocalTensor<float> extra;
};

// Makes a part's sums those for a higher peak. `drop` is its own peak less that one, and is overwritten.
__aicore__ inline void RaisePeak(const SoftmaxPart& part, const LocalTensor<float>& drop, bool with_entropy,
                                 uint32_t n) {
  if (with_entropy) {
    AscendC::Maxs(drop, drop, kLeastExponent, n);
    AscendC::MulAddDst(part.extra, part.total, drop, n);
  }
  AscendC::Exp(drop, drop, n);
  AscendC::Mul(part.total, part.total, drop, n);
  if (with_entropy) AscendC::Mul(part.extra, part.extra, drop, n);
}

// Turns `at_label` into  log(total) + (1 - smoothing) (peak - z[label]) + smoothing (peak - mean z).
// A term whose weight is 0 is left out, as it may be infinite.
__aicore__ inline void FindLosses(const SoftmaxPart& whole, const LocalTensor<float>& work, float smoothing,
                                  uint32_t n) {
  const LocalTensor<float>& losses = whole.at_label;
  AscendC::Sub(work, whole.peak, whole.at_label, n);
  AscendC::Ln(losses, whole.total, n);
  if (smoothing < 1) AscendC::Axpy(losses, work, 1 - smoothing, n);
  if (smoothing > 0) {
    AscendC::Sub(work, whole.peak, whole.extra, n);
    AscendC::Axpy(losses, work, smoothing, n);
  }
}

}  // namespace mco
