#include "op_impl/swiglu_quant/cpu/swiglu_quant.h"

#include "op_impl/common/cpu/simd/silu.h"

namespace mco {
namespace {

// Fills y and returns max |y|.
template <class T, class W>
float Activate(const T* gate, const T* up, const W* smooth, float* y, int64_t width) {
  // Compared as integers, magnitudes keep their order and NaN is the largest.
  Ints largest{};
  ForLanes(width, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Vec v = Silu(GateOf(LoadNext(gate + i, lanes))) * LoadNext(up + i, lanes);
    if (smooth != nullptr) v *= Load(smooth + i, lanes);
    Store(y + i, v, Whole{});
    const Ints size = Ints(Abs(v));
    largest = size > largest ? size : largest;
  });
  for (int lane = 1; lane < kLanes; ++lane)
    largest[0] = largest[lane] > largest[0] ? largest[lane] : largest[0];
  return Vec(largest)[0];
}

void Quantise(const float* y, float scale, int8_t* q, int64_t width) {
  ForLanes(width, [&](int64_t i, auto lanes) MCO_LAMBDA {
    // A subnormal scale is coarse, and can put a quotient past 127.
    const Vec steps = -Min(-Min(Load(y + i, Whole{}) / scale, Splat(127)), Splat(127));
    Write(q + i, LowBytes(Bits(steps + kRounder)), lanes);
  });
}

}  // namespace

template <>
void SwigluQuantRows<kIsa>(const SwigluQuantArgs& args, int64_t begin, int64_t end, float* y) {
  WithElements(args.element, args.smooth_element, [&](auto t, auto w) {
    using T = decltype(t);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t start = row * args.width;
      const float scale =
          Activate(static_cast<const T*>(args.gate) + start, static_cast<const T*>(args.up) + start,
                   static_cast<const decltype(w)*>(args.smooth), y, args.width) /
          127;
      args.scale[row] = scale;
      if (scale > 0 && __builtin_isfinite(scale)) {
        Quantise(y, scale, args.q + start, args.width);
      } else if (args.width > 0) {
        std::memset(args.q + start, 0, args.width);
      }
    }
  });
}

}  // namespace mco
