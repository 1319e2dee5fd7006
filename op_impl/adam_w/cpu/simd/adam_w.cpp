#include "op_impl/adam_w/cpu/adam_w.h"

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {
namespace {

MCO_INLINE Vec Sqrt(Vec v) {
#if defined(MCO_ISA_AVX512)
  return _mm512_maskz_sqrt_ps(0xffff, v);
#elif defined(MCO_ISA_AVX2)
  return _mm256_sqrt_ps(v);
#elif defined(MCO_ISA_NEON)
  return vsqrtq_f32(v);
#else
  for (int lane = 0; lane < kLanes; ++lane) v[lane] = __builtin_sqrtf(v[lane]);
  return v;
#endif
}

template <class T, class G>
void Update(const AdamWArgs a, T* weight, const G* gradient, float* moment1, float* moment2, int64_t count) {
  const auto blend = [](Vec old, Vec fresh, float gain)
                         MCO_LAMBDA { return Fma(fresh, Splat(gain), Fma(old, Splat(-gain), old)); };
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec g = LoadNext(gradient + i, lanes) * a.clip, w = LoadNext(weight + i, lanes);
    const Vec m = blend(LoadNext(moment1 + i, lanes), g, a.gain1);
    const Vec v = blend(LoadNext(moment2 + i, lanes), g * g, a.gain2);
    const Vec direction = m / Fma(Sqrt(v), Splat(a.root_correction), Splat(a.eps));
    Store(moment1 + i, m, lanes);
    Store(moment2 + i, v, lanes);
    Store(weight + i, w - Fma(direction, Splat(a.stride), w * a.shrink), lanes);
  });
}

}  // namespace

template <>
void AdamWRange<kIsa>(const AdamWArgs& args, const AdamWTensors& at, int64_t begin, int64_t end) {
  WithElements(args.element, args.gradient_element, [&](auto t, auto g) {
    Update(args, static_cast<decltype(t)*>(at.weight) + begin,
           static_cast<const decltype(g)*>(at.gradient) + begin, at.moment1 + begin, at.moment2 + begin,
           end - begin);
  });
}

// In float32 over runs of 32 vectors, and in float64 between them.
template <>
double SumOfSquaresRange<kIsa>(Element element, const void* x, int64_t begin, int64_t end) {
  constexpr int64_t kRun = 32 * kLanes;
  double total = 0;
  WithElement(element, [&](auto t) {
    for (int64_t start = begin; start < end; start += kRun) {
      const auto* run = static_cast<const decltype(t)*>(x) + start;
      Vec sum{};
      ForLanes(Least(kRun, end - start), [&](int64_t i, auto lanes) MCO_LAMBDA {
        const Vec v = LoadNext(run + i, lanes);
        sum = Fma(v, v, sum);
      });
      total += SumOfLanes(sum);
    }
  });
  return total;
}

}  // namespace mco
