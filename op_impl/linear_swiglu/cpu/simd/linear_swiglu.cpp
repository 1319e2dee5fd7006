#include "op_impl/linear_swiglu/cpu/linear_swiglu.h"

#include "op_impl/common/cpu/simd/silu.h"

namespace mco {

template <>
void LinearSwigluActivate<kIsa>(const Sums& sums, const LinearSwigluBiases& biases) {
  WithElement(biases.element, [&](auto t) {
    for (int64_t row = 0; row < sums.rows; ++row) {
      const auto bias = [&](int which) {
        const auto* data = static_cast<const decltype(t)*>(biases.data[which]);
        return data == nullptr ? 0.0f : Load(data + sums.row + row, Tail{1})[0];
      };
      const float gate_bias = bias(0), up_bias = bias(1);
      float *gate = sums.data[0] + row * sums.stride, *up = sums.data[1] + row * sums.stride;
      for (int64_t i = 0; i < sums.columns; i += kLanes) {
        const Vec activated = Silu(GateOf(Load(gate + i, Whole{}) + gate_bias));
        Store(gate + i, activated * (Load(up + i, Whole{}) + up_bias), Whole{});
      }
    }
  });
}

}  // namespace mco
