// With s = 1 / sqrt(mean(x^2) + eps), n = x s and g = dy weight:
//   y = n weight      dx = s (g - n mean(g n))      dweight = the sum of dy n over the rows
#include "op_impl/rms_norm/cpu/rms_norm.h"

#include "op_impl/common/cpu/simd/output.h"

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
    return kResidual ? LoadNext(x + i, lanes) + LoadNext(residual + i, lanes) : LoadNext(x + i, lanes);
  }

  // Memory would idle while a row is read for the second time, so that pass requests the next row.
  MCO_INLINE void Request(int64_t i) const {
    PrefetchFar(x + i);
    if (kResidual) PrefetchFar(residual + i);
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
  typedef double Doubles __attribute__((vector_size(8 * kLanes)));
  Doubles squares{}, products{};
  for (int64_t start = 0; start < width; start += kRun) {
    VecPair square{},
        product{};  // two sums of each take turns, so that an addition need not wait for the last
    ForLanes(Least(width - start, kRun), [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec v = x(start + i, lanes) * scale;
      square = {square.second, Fma(v, v, square.first)};
      if (kProduct) product = {product.second, Fma(v, g(start + i, lanes), product.first)};
    });
    squares += __builtin_convertvector(square.first + square.second, Doubles);
    products += __builtin_convertvector(product.first + product.second, Doubles);
  }
  Means sums{};
  for (int lane = 0; lane < kLanes; ++lane)
    sums = {sums.square + squares[lane], sums.product + products[lane]};
  return {sums.square / scale / scale / width, sums.product / scale / width};
}

// Squares of float32 and bfloat16 values can leave float32's range. Such a row is summed again, scaled.
template <bool kProduct, class X, class G>
MCO_INLINE Means SafeMeansOf(int64_t width, float eps, X x, G g) {
  const Means means = MeansOf<kProduct>(width, x, g, 1.0f);
  const bool large = !(means.square < 0x1p100), small = means.square + eps < 0x1p-100;
  return large || small ? MeansOf<kProduct>(width, x, g, large ? 0x1p-70f : 0x1p100f) : means;
}

template <class T, class W, bool kResidual>
void Forward(const RmsNormArgs args, int64_t begin, int64_t end) {
  const W* weight = static_cast<const W*>(args.weight);
  Output y_output(args.stream), sum_output(args.stream && kResidual);
  for (int64_t start = begin * args.width; start < end * args.width; start += args.width) {
    const Row<T, kResidual> x(args, start);
    const float s = 1 / __builtin_sqrt(SafeMeansOf<false>(args.width, args.eps, x, x).square + args.eps);
    const int64_t next_row = start + args.width < end * args.width ? args.width : 0;
    ForPieces<T>(args.width, [&](int64_t offset, int64_t count) MCO_LAMBDA {
      T* y = y_output.Open(static_cast<T*>(args.out) + start + offset, count);
      T* sum = kResidual ? sum_output.Open(static_cast<T*>(args.sum) + start + offset, count) : nullptr;
      ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
        x.Request(next_row + offset + i);
        const Vec v = x(offset + i, lanes);
        Store(y + i, v * s * Load(weight + offset + i, lanes), lanes);
        if (kResidual) Store(sum + i, v, lanes);
      });
      y_output.Close();
      sum_output.Close();
    });
  }
}

template <class T, class W, bool kResidual>
void Backward(const RmsNormArgs args, int64_t begin, int64_t end, float* dweight) {
  const W* weight = static_cast<const W*>(args.weight);
  Output output(args.stream);
  for (int64_t start = begin * args.width; start < end * args.width; start += args.width) {
    const Row<T, kResidual> x(args, start);
    const T* dy = static_cast<const T*>(args.dy) + start;
    const auto g = [&](int64_t i, auto lanes)
                       MCO_LAMBDA { return LoadNext(dy + i, lanes) * Load(weight + i, lanes); };
    const Means means = SafeMeansOf<true>(args.width, args.eps, x, g);
    const double exact_s = 1 / __builtin_sqrt(means.square + args.eps);
    const float s = exact_s, mean_gn = means.product * exact_s;
    const int64_t next_row = start + args.width < end * args.width ? args.width : 0;
    ForPieces<T>(args.width, [&](int64_t offset, int64_t count) MCO_LAMBDA {
      T* to = output.Open(static_cast<T*>(args.out) + start + offset, count);
      ForLanes(count, [&](int64_t lane, auto lanes) MCO_LAMBDA {
        const int64_t i = offset + lane;
        x.Request(next_row + i);
        PrefetchFar(dy + next_row + i);
        const Vec n = x(i, lanes) * s, share = Fma(Load(dy + i, lanes), n, Load(dweight + i, Whole{}));
        Vec dx = Fma(n, Splat(-mean_gn), g(i, lanes)) * s;
        if (kResidual) dx += LoadNext(static_cast<const T*>(args.dsum) + start + i, lanes);
        Store(to + lane, dx, lanes);
        Store(dweight + i, share, Whole{});
      });
      output.Close();
    });
  }
}

// Calls body(T{}, W{}, has a residual).
template <class Body>
void WithTypes(const RmsNormArgs& args, Body body) {
  WithElements(args.element, args.weight_element, [&](auto t, auto w) {
    args.residual ? body(t, w, std::true_type{}) : body(t, w, std::false_type{});
  });
}

}  // namespace

template <>
void RmsNormRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end) {
  WithTypes(args, [&](auto t, auto w, auto residual) {
    Forward<decltype(t), decltype(w), residual>(args, begin, end);
  });
}

template <>
void RmsNormGradRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end, float* dweight) {
  WithTypes(args, [&](auto t, auto w, auto residual) {
    Backward<decltype(t), decltype(w), residual>(args, begin, end, dweight);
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
