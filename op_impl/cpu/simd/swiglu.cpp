#include "op_impl/cpu/swiglu.h"

#include "op_impl/cpu/simd/silu.h"

namespace mco {
namespace {

// Gate and up values, or their gradients, in two runs.
template <class T>
struct Apart {
  T *gate, *up;

  template <class Lanes>
  MCO_INLINE VecPair Get(int64_t i, Lanes lanes) const {
    return {Load(gate + i, lanes), Load(up + i, lanes)};
  }
  template <class Lanes>
  MCO_INLINE void Set(int64_t i, VecPair values, Lanes lanes) const {
    Store(gate + i, values.first, lanes);
    Store(up + i, values.second, lanes);
  }
};

// The same in one run, alternating.
template <class T>
struct Alternating {
  T* pairs;

  template <class Lanes>
  MCO_INLINE VecPair Get(int64_t i, Lanes lanes) const {
    return LoadPairs(pairs + 2 * i, lanes);
  }
  template <class Lanes>
  MCO_INLINE void Set(int64_t i, VecPair values, Lanes lanes) const {
    StorePairs(pairs + 2 * i, values, lanes);
  }
};

template <class Full, class In, class T>
void Forward(In in, T* y, int64_t count) {
  ForLanes<Full>(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair x = in.Get(i, lanes);
    Store(y + i, Silu(x.first) * x.second, lanes);
  });
}

template <class Full, class In, class T, class Out>
void Backward(In in, const T* dy, Out out, int64_t count) {
  ForLanes<Full>(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair x = in.Get(i, lanes);
    out.Set(i, SwigluGradient(Load(dy + i, lanes), x.first, x.second), lanes);
  });
}

template <class T, class Full>
void Range(const SwigluArgs& args, int64_t begin, int64_t end) {
  const T *in0 = static_cast<const T*>(args.in[0]), *in1 = static_cast<const T*>(args.in[1]);
  const T* dy = static_cast<const T*>(args.dy);
  T *out0 = static_cast<T*>(args.out[0]), *out1 = static_cast<T*>(args.out[1]);
  const int64_t width = args.problem.width;

  if (args.problem.form == SwigluForm::kInterleaved) {
    const Alternating<const T> in{in0 + 2 * begin};
    if (dy == nullptr) return Forward<Full>(in, out0 + begin, end - begin);
    return Backward<Full>(in, dy + begin, Alternating<T>{out0 + 2 * begin}, end - begin);
  }
  // One run for each row that the range touches.
  for (int64_t at = begin, count; at < end; at += count) {
    const int64_t row = at / width, row_end = (row + 1) * width;
    count = (end < row_end ? end : row_end) - at;
    const int64_t gate = at + row * width,
                  up = args.problem.form == SwigluForm::kHalves ? gate + width : gate;
    const Apart<const T> in{in0 + gate, in1 + up};
    if (dy == nullptr) {
      Forward<Full>(in, out0 + at, count);
    } else {
      Backward<Full>(in, dy + at, Apart<T>{out0 + gate, out1 + up}, count);
    }
  }
}

}  // namespace

template <>
void SwigluRange<kIsa>(const SwigluArgs& args, int64_t begin, int64_t end) {
  WithElement(args.element, [&](auto element) {
    using T = decltype(element);
    const int64_t row_stride = args.problem.form == SwigluForm::kHalves ? args.problem.width : 0;
    WithStores(args.stream, {static_cast<T*>(args.out[0]), static_cast<T*>(args.out[1])}, {begin, row_stride},
               [&](auto full) { Range<T, decltype(full)>(args, begin, end); });
  });
}

}  // namespace mco
