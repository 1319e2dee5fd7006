#include "op_impl/linear_swiglu/cpu/linear_swiglu.h"

#include "op_impl/common/cpu/simd/silu.h"

namespace mco {

template <>
void LinearSwigluActivate<kIsa>(const Sums& sums, const LinearSwigluBiases& biases) {
  WithElement(biases.element, [&](auto t) {
    const auto bias = [&](int which, int64_t row, auto lanes) MCO_LAMBDA {
      const auto* data = static_cast<const decltype(t)*>(biases.data[which]);
      return data == nullptr ? Vec{} : Load(data + sums.row + row, lanes);
    };
    const auto activate = [&](int64_t at, Vec gate_bias, Vec up_bias) MCO_LAMBDA {
      const Vec activated = Silu(GateOf(Load(sums.data[0] + at, Whole{}) + gate_bias));
      Store(sums.data[0] + at, activated * (Load(sums.data[1] + at, Whole{}) + up_bias), Whole{});
    };
    if (sums.stride == 1) {
      return ForLanes(sums.rows, [&](int64_t row, auto lanes)
                                     MCO_LAMBDA { activate(row, bias(0, row, lanes), bias(1, row, lanes)); });
    }
    for (int64_t row = 0; row < sums.rows; ++row) {
      const Vec gate_bias = Splat(bias(0, row, Tail{1})[0]), up_bias = Splat(bias(1, row, Tail{1})[0]);
      for (int64_t i = 0; i < sums.columns; i += kLanes) activate(row * sums.stride + i, gate_bias, up_bias);
    }
  });
}

}  // namespace mco
