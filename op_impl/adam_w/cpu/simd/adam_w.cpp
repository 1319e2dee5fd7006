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

template <class T>
MCO_INLINE Vec RoundedTo(Vec v) {
  T narrow[kLanes];
  Store(narrow, v, Whole{});
  return Load(narrow, Whole{});
}

template <bool kMaster, class T, class G>
void Update(const AdamWArgs a, const AdamWTensors at, int64_t begin, int64_t end) {
  T* const weight = static_cast<T*>(at.weight) + begin;
  const G* const gradient = static_cast<const G*>(at.gradient) + begin;
  float *const moment1 = at.moment1 + begin, *const moment2 = at.moment2 + begin;
  const auto blend = [](Vec old, Vec fresh, float gain)
                         MCO_LAMBDA { return Fma(fresh, Splat(gain), Fma(old, Splat(-gain), old)); };
  ForLanes(end - begin, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec g = LoadNext(gradient + i, lanes) * a.clip;
    Vec w = LoadNext(weight + i, lanes);
    if constexpr (kMaster) {
      const Vec master = LoadNext(at.master + begin + i, lanes);
      w = RoundedTo<T>(master) == w ? master : w;
    }
    const Vec m = blend(LoadNext(moment1 + i, lanes), g, a.gain1);
    const Vec v = blend(LoadNext(moment2 + i, lanes), g * g, a.gain2);
    const Vec direction = m / Fma(Sqrt(v), Splat(a.root_correction), Splat(a.eps));
    Store(moment1 + i, m, lanes);
    Store(moment2 + i, v, lanes);
    w -= Fma(direction, Splat(a.stride), w * a.shrink);
    Store(weight + i, w, lanes);
    if constexpr (kMaster) Store(at.master + begin + i, w, lanes);
  });
}

}  // namespace

template <>
void AdamWRange<kIsa>(const AdamWArgs& args, const AdamWTensors& at, int64_t begin, int64_t end) {
  WithElements(args.element, args.gradient_element, [&](auto t, auto g) {
    using T = decltype(t);
    using G = decltype(g);
    (at.master ? Update<true, T, G> : Update<false, T, G>)(args, at, begin, end);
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
