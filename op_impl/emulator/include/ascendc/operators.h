// `dst = a + b` and its like, on whole tensors. The count is the size of dst.
#pragma once

#include "ascendc/compare.h"
#include "ascendc/elementwise.h"

namespace mco::emulator {

// The right operand, which knows its line, since an operator takes no further parameter.
template <class T>
struct RightOperand {
  RightOperand(const AscendC::LocalTensor<T>& tensor, Site site = Here()) : tensor(tensor), site(site) {}

  AscendC::LocalTensor<T> tensor;
  Site site;
};

}  // namespace mco::emulator

#define MCO_OPERATOR_AS(sign, ...)                                                                   \
  template <class T>                                                                                 \
  auto operator sign(const LocalTensor<T>& a, emu::Same<emu::RightOperand<T>> right) {               \
    return emu::Pending{[a, b = right.tensor, site = right.site](const auto& dst) { __VA_ARGS__; }}; \
  }
#define MCO_ARITHMETIC(sign, Name) MCO_OPERATOR_AS(sign, Name(dst, a, b, dst.GetSize(), site))
#define MCO_COMPARISON(sign, mode) \
  MCO_OPERATOR_AS(sign, Compare(dst, a, b, CMPMODE::mode, dst.GetSize(), site))

namespace AscendC {

// clang-format off
MCO_ARITHMETIC(+, Add) MCO_ARITHMETIC(-, Sub) MCO_ARITHMETIC(*, Mul) MCO_ARITHMETIC(/, Div)
MCO_ARITHMETIC(&, And) MCO_ARITHMETIC(|, Or)
MCO_COMPARISON(<, LT) MCO_COMPARISON(>, GT) MCO_COMPARISON(<=, LE) MCO_COMPARISON(>=, GE)
MCO_COMPARISON(==, EQ) MCO_COMPARISON(!=, NE)
// clang-format on

}  // namespace AscendC

#undef MCO_OPERATOR_AS
#undef MCO_ARITHMETIC
#undef MCO_COMPARISON
