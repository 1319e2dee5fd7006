// With s = 1 / sqrt(mean(x^2) + eps), n = x s, w = offset + weight and g = dy w:
//   y = n w      dx = s (g - n mean(g n))      dweight = the sum of dy n over the rows
#include "op_impl/rms_norm/cpu/rms_norm.h"

#include "op_impl/rms_norm/cpu/simd/measures.h"

namespace mco {
namespace {

// Short rows are measured several at a time, so that their square roots overlap.
constexpr int64_t kBatchElements = 1024, kBatchRows = 16;

// x, or x + residual.
template <class T, bool kResidual>
struct Input {
  template <class Lanes>
  MCO_INLINE VecPair operator()(int64_t i, Lanes lanes) const {
    return kResidual ? LoadStep(x + i, lanes) + LoadStep(residual + i, lanes) : LoadStep(x + i, lanes);
  }

  MCO_INLINE void Request(int64_t i) const {
    RequestSteps(x + i);
    if (kResidual) RequestSteps(residual + i);
  }

  const T *x, *residual;
};

// Visits rows twice: `measure(start)` gives a row's Measures, and `finish(measures, prescale, start, column,
// lanes)` writes each of its steps. Memory would idle during that pass, so `request` fetches the next rows.
template <class Width, class Measurer, class Finisher, class Requester>
MCO_INLINE void ForRows(Width width, int64_t begin, int64_t end, Measurer measure, Finisher finish,
                        Requester request) {
  const int64_t batch = width > kBatchElements ? 1 : Least(kBatchElements / width, kBatchRows);
  for (int64_t first = begin; first < end; first += batch) {
    const int64_t rows = Least(batch, end - first), ahead = first + 2 * rows <= end ? rows * width : 0;
    Measures measures[kBatchRows];
    for (int64_t row = 0; row < rows; ++row) measures[row] = measure((first + row) * width);
    for (int64_t row = 0; row < rows; ++row) {
      const Measures m = measures[row];
      const int64_t start = (first + row) * width;
      WithPrescale(m, [&](auto prescale) MCO_LAMBDA {
        ForSteps(
            width, [&](int64_t i, auto lanes) MCO_LAMBDA { finish(m, prescale, start, i, lanes); },
            [&](int64_t i) MCO_LAMBDA { request(start + ahead + i); });
      });
    }
  }
  FinishStreaming();
}

template <class T, bool kResidual, class Width>
void Forward(const RmsNormArgs args, Width width, int64_t begin, int64_t end) {
  const Input<T, kResidual> x{static_cast<const T*>(args.x), static_cast<const T*>(args.residual)};
  T *y = static_cast<T*>(args.out), *sum = static_cast<T*>(args.sum);
  const bool stream = args.stream && CanStream(y, width) && CanStream(sum, width);
  const double inverse_width = 1.0 / width;
  const auto measure = [&](int64_t start) MCO_LAMBDA {
    const auto row = [&](int64_t i, auto lanes) MCO_LAMBDA {
      const VecPair v = x(start + i, lanes);
      if (kResidual) StoreStep(sum + start + i, v, lanes, stream);  // in this pass: one stream at a time
      return v;
    };
    return Measure<false>(width, inverse_width, args.eps, row, row);
  };
  const auto finish = [&](Measures m, auto prescale, int64_t start, int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair v = x(start + i, lanes), w = LoadInOrder(args.factors + i, Whole{});
    StoreStep(y + start + i, prescale(v) * m.scale * w, lanes, stream);
  };
  ForRows(width, begin, end, measure, finish, [&](int64_t i) MCO_LAMBDA { x.Request(i); });
}

template <class T, bool kResidual, class Width>
void Backward(const RmsNormArgs args, Width width, int64_t begin, int64_t end, float* dweight) {
  const Input<T, kResidual> x{static_cast<const T*>(args.x), static_cast<const T*>(args.residual)};
  const T *dy = static_cast<const T*>(args.dy), *dsum = static_cast<const T*>(args.dsum);
  T* dx = static_cast<T*>(args.out);
  const bool stream = args.stream && CanStream(dx, width);
  const double inverse_width = 1.0 / width;
  const auto measure = [&](int64_t start) MCO_LAMBDA {
    const auto row = [&](int64_t i, auto lanes) MCO_LAMBDA { return x(start + i, lanes); };
    const auto g = [&](int64_t i, auto lanes) MCO_LAMBDA {
      return LoadStep(dy + start + i, lanes) * LoadInOrder(args.factors + i, Whole{});
    };
    return Measure<true>(width, inverse_width, args.eps, row, g);
  };
  const auto finish = [&](Measures m, auto prescale, int64_t start, int64_t i, auto lanes) MCO_LAMBDA {
    const VecPair n = prescale(x(start + i, lanes)) * m.scale, d = LoadStep(dy + start + i, lanes);
    const VecPair g = d * LoadInOrder(args.factors + i, Whole{});
    const VecPair share = Fma(d, n, LoadInOrder(dweight + i, Whole{}));
    VecPair result = prescale(Fma(n, {Splat(-m.mean), Splat(-m.mean)}, g) * m.scale);
    if (kResidual) result = result + LoadStep(dsum + start + i, lanes);
    StoreStep(dx + start + i, result, lanes, stream);
    StoreInOrder(dweight + i, share, Whole{});
  };
  const auto request = [&](int64_t i) MCO_LAMBDA {
    x.Request(i);
    RequestSteps(dy + i);
    if (kResidual) RequestSteps(dsum + i);
  };
  ForRows(width, begin, end, measure, finish, request);
}

// Calls body(T{}, has a residual, width). A 16-bit row as short as a head is little more than its loops'
// overhead, so the usual widths are constants.
template <class Body>
void WithTypes(const RmsNormArgs& args, Body body) {
  WithElement(args.element, [&](auto t) {
    if (args.residual) return body(t, std::true_type{}, args.width);
    if constexpr (sizeof t == 2 && kIsa != Isa::baseline) {
      if (args.width == 64) return body(t, std::false_type{}, std::integral_constant<int64_t, 64>{});
      if (args.width == 128) return body(t, std::false_type{}, std::integral_constant<int64_t, 128>{});
    }
    body(t, std::false_type{}, args.width);
  });
}

// Calls body(T{}, W{}): factors and shares lie in the order of rows of T.
template <class Body>
void WithOrderAndWeight(const RmsNormArgs& args, Body body) {
  WithElement(args.element, [&](auto t) { WithElement(args.weight_element, [&](auto w) { body(t, w); }); });
}

}  // namespace

template <>
void RmsNormFactors<kIsa>(const RmsNormArgs& args, const void* weight, float offset, float* factors) {
  // A NaN loses its payload, for ToBFloats.
  const auto factor = [&](Vec w) {
    return w == w ? (offset != 0 ? w + offset : w) : Splat(__builtin_nanf(""));
  };
  WithOrderAndWeight(args, [&](auto t, auto w) {
    ForSteps(args.width, [&](int64_t i, auto lanes) {
      const VecPair v = LoadInOrder(static_cast<const decltype(w)*>(weight) + i, lanes);
      StoreInOrder(factors + i, Arrange<decltype(t)>({factor(v.first), factor(v.second)}), Whole{});
    });
  });
}

template <>
void RmsNormRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end) {
  WithTypes(args, [&](auto t, auto residual, auto width) {
    Forward<decltype(t), residual>(args, width, begin, end);
  });
}

template <>
void RmsNormGradRows<kIsa>(const RmsNormArgs& args, int64_t begin, int64_t end, float* dweight) {
  WithTypes(args, [&](auto t, auto residual, auto width) {
    Backward<decltype(t), residual>(args, width, begin, end, dweight);
  });
}

template <>
void RmsNormAddShares<kIsa>(const RmsNormArgs& args, const float* shares, int64_t count, int64_t stride,
                            void* dweight) {
  WithOrderAndWeight(args, [&](auto t, auto w) {
    ForSteps(args.width, [&](int64_t i, auto lanes) {
      VecPair sum{};
      for (int64_t share = 0; share < count; ++share)
        sum = sum + LoadInOrder(shares + share * stride + i, Whole{});
      StoreInOrder(static_cast<decltype(w)*>(dweight) + i, Restore<decltype(t)>(sum), lanes);
    });
  });
}

}  // namespace mco
