// With s = 1 / sqrt(mean(x^2) + eps), n = x s and g = dy weight:
//   y = n weight      dx = s (g - n mean(g n))      dweight = the sum of dy n over the rows
#include "op_impl/cpu/rms_norm.h"

#include "op_impl/cpu/simd/vec.h"

namespace mco {
namespace {

// Sums run in float32 over this many elements, and in float64 between such runs.
constexpr int64_t kRun = 32 * kLanes;

// A row of x, or of x + residual.
template <class T, bool kResidual>
struct Row {
  Row(const RmsNormArgs& args, int64_t start)
      : x(static_cast<const T*>(args.x) + start),
        residual(kResidual ? static_cast<const T*>(args.residual) + start : nullptr) {}

  template <class Lanes>
  MCO_INLINE Vec operator()(int64_t i, Lanes lanes) const {
    return kResidual ? Load(x + i, lanes) + Load(residual + i, lanes) : Load(x + i, lanes);
  }

  const T *x, *residual;
};

struct Means {
  double square;  // of x
  double product;
};

// The means of (x scale)^2 and of (x scale) g.
template <bool kProduct, class X, class G>
MCO_INLINE Means MeansOf(int64_t width, X x, G g, float scale) {
  double squares = 0, products = 0;
  for (int64_t start = 0; start < width; start += kRun) {
    Vec square{}, product{};
    ForLanes(width - start < kRun ? width - start : kRun, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec v = x(start + i, lanes) * scale;
      square = Fma(v, v, square);
      if (kProduct) product = Fma(v, g(start + i, lanes), product);
    });
    squares += SumOfLanes(square);
    if (kProduct) products += SumOfLanes(product);
  }
  return {squares / width / scale / scale, products / width / scale};
}

// Squares of float32 and bfloat16 values can leave float32's range. Such a row is summed again, scaled.
template <bool kProduct, class X, class G>
MCO_INLINE Means SafeMeansOf(int64_t width, float eps, X x, G g) {
  const Means means = MeansOf<kProduct>(width, x, g, 1.0f);
  const bool large = !(means.square < 0x1p100), small = means.square + eps < 0x1p-100;
  return large || small ? MeansOf<kProduct>(width, x, g, large ? 0x1p-70f : 0x1p100f) : means;
}

template <class T, class W, bool kResidual, class Full>
void Forward(const RmsNormArgs args, int64_t begin, int64_t end) {
  const W* weight = static_cast<const W*>(args.weight);
  for (int64_t start = begin * args.width; start < end * args.width; start += args.width) {
    const Row<T, kResidual> x(args, start);
    const float s = 1 / __builtin_sqrt(SafeMeansOf<false>(args.width, args.eps, x, x).square + args.eps);
    ForLanes<Full>(args.width, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec v = x(i, lanes);
      Store(static_cast<T*>(args.out) + start + i, v * s * Load(weight + i, lanes), lanes);
      if (kResidual) Store(static_cast<T*>(args.sum) + start + i, v, lanes);
    });
  }
}

template <class T, class W, bool kResidual, class Full>
void Backward(const RmsNormArgs args, int64_t begin, int64_t end, float* dweight) {
  const W* weight = static_cast<const W*>(args.weight);
  for (int64_t start = begin * args.width; start < end * args.width; start += args.width) {
    const Row<T, kResidual> x(args, start);
    const T* dy = static_cast<const T*>(args.dy) + start;
    const auto g = [&](int64_t i, auto lanes)
                       MCO_LAMBDA { return Load(dy + i, lanes) * Load(weight + i, lanes); };
    const Means means = SafeMeansOf<true>(args.width, args.eps, x, g);
    const double exact_s = 1 / __builtin_sqrt(means.square + args.eps);
    const float s = exact_s, mean_gn = means.product * exact_s;
    ForLanes<Full>(args.width, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec n = x(i, lanes) * s, share = Fma(Load(dy + i, lanes), n, Load(dweight + i, Whole{}));
      Vec dx = Fma(n, Splat(-mean_gn), g(i, lanes)) * s;
      if (kResidual) dx += Load(static_cast<const T*>(args.dsum) + start + i, lanes);
      Store(static_cast<T*>(args.out) + start + i, dx, lanes);
      Store(dweight + i, share, Whole{});
    });
  }
}

// Calls body(T{}, W{}, has a residual, Full{}).
template <class Body>
void WithTypes(const RmsNormArgs& args, Body body) {
  WithElements(args.element, args.weight_element, [&](auto t, auto w) {
    using T = decltype(t);
    WithStores(args.stream, {static_cast<T*>(args.out), static_cast<T*>(args.sum)}, {args.width},
               [&](auto full) {
                 args.residual ? body(t, w, std::true_type{}, full) : body(t, w, std::false_type{}, full);
               });
  });
}

}  // namespace

template <>
void RmsNormRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end) {
  WithTypes(args, [&](auto t, auto w, auto residual, auto full) {
    Forward<decltype(t), decltype(w), residual, decltype(full)>(args, begin, end);
  });
}

template <>
void RmsNormGradRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end, float* dweight) {
  WithTypes(args, [&](auto t, auto w, auto residual, auto full) {
    Backward<decltype(t), decltype(w), residual, decltype(full)>(args, begin, end, dweight);
  });
}

template <>
void RmsNormAddShares<kIsa>(const RmsNormArgs& args, const float* shares, int64_t count, int64_t stride,
                            void* dweight) {
  WithElement(args.weight_element, [&](auto w) {
    ForLanes(args.width, [&](int64_t i, auto lanes) {
      Vec sum{};
      for (int64_t share = 0; share < count; ++share) sum += Load(shares + share * stride + i, Whole{});
      Store(static_cast<decltype(w)*>(dweight) + i, sum, lanes);
    });
  });
}

}  // namespace mco
