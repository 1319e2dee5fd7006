// What the first pass over a row finds: its scale 1 / sqrt(mean(x^2) + eps), and the mean that its gradient
// needs.
#pragma once

#include <utility>

#include "op_impl/common/cpu/simd/steps.h"

namespace mco {
namespace {

// Sums run in float32 over this many elements, and in float64 between such runs.
constexpr int64_t kRun = 64 * kStep;

struct Sums {
  double squares, products;
};

// The sums of x^2 and of x g over a row.
template <bool kProducts, class Width, class X, class G>
MCO_INLINE Sums SumsOf(Width width, X x, G g) {
  Sums sums{-0.0, -0.0};  // adding to this zero costs nothing
  for (int64_t start = 0; start < width; start += kRun) {
    // Two sums of each take turns, so that an addition need not wait for the last.
    VecPair squares{}, next_squares{}, products{}, next_products{};
    ForSteps(Least(width - start, kRun), [&](int64_t i, auto lanes) MCO_LAMBDA {
      const VecPair v = x(start + i, lanes);
      squares = std::exchange(next_squares, Fma(v, v, squares));
      if (kProducts) products = std::exchange(next_products, Fma(v, g(start + i, lanes), products));
    });
    sums.squares += Total(squares + next_squares);
    if (kProducts) sums.products += Total(products + next_products);
  }
  return sums;
}

// Squares of float32 and bfloat16 values can leave float32's range, and so can s. Such a row is multiplied by
// a power of two first: n = x prescale scale.
struct Measures {
  float prescale, scale;
  float mean;  // of g n
};

template <bool kProducts, class Width, class X, class G>
MCO_INLINE Measures Measure(Width width, double inverse_width, double eps, X x, G g) {
  Sums sums = SumsOf<kProducts>(width, x, g);
  float square = sums.squares * inverse_width + eps, prescale = 1;
  if (__builtin_expect(!(square < 0x1p100f && square > 0x1p-100f), false)) {
    prescale = square < 1 ? 0x1p100f : 0x1p-70f;
    const auto prescaled = [&](int64_t i, auto lanes) MCO_LAMBDA { return x(i, lanes) * prescale; };
    sums = SumsOf<kProducts>(width, prescaled, g);
    square = sums.squares * inverse_width + eps * prescale * prescale;
  }
  const float scale = 1 / __builtin_sqrtf(square);
  return {prescale, scale, static_cast<float>(sums.products * inverse_width * scale)};
}

// Calls body(prescale), where prescale(v) multiplies by the row's prescale, at no cost if that is 1.
template <class Body>
MCO_INLINE void WithPrescale(const Measures& m, Body body) {
  if (__builtin_expect(m.prescale == 1, true)) {
    body([](auto v) MCO_LAMBDA { return v; });
  } else {
    body([&](auto v) MCO_LAMBDA { return v * m.prescale; });
  }
}

}  // namespace
}  // namespace mco
