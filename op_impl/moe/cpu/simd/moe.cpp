#include "op_impl/moe/cpu/simd/scores.h"

namespace mco {
namespace {

// Past the last expert, keys count as taken.
template <class B>
void MakeKeys(const float* scores, const B* bias, int64_t count, float* keys) {
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Vec key = At(scores + i);
    if (bias != nullptr) key += Load(bias + i, lanes);
    key = key < kMoeHighestKey ? Larger(key, Splat(-kMoeHighestKey)) : Splat(kMoeHighestKey);
    Store(keys + i, Padded(key, kMoeTaken, lanes), Whole{});
  });
}

// Returns the place of the first largest key, and marks it as taken.
int32_t TakeBest(float* keys, int64_t count) {
  Vec best = At(keys);
  for (int64_t i = kLanes; i < count; i += kLanes) best = Larger(At(keys + i), best);
  const Vec peak = Peak(best);
  Ints negated = Ints{} - INT32_MAX;  // of each lane's first place that has the peak
  for (int32_t i = (count - 1) & -kLanes; i >= 0; i -= kLanes)
    negated = At(keys + i) == peak ? -i - LaneNumbers() : negated;
  const int32_t place = -Peak(negated)[0];
  const int32_t start = place & -kLanes;  // a whole vector, since the next load would wait for a single float
  Store(keys + start, LaneNumbers() == place - start ? Splat(kMoeTaken) : At(keys + start), Whole{});
  return place;
}

// Of each lane's largest key and its next.
template <int kDistance = kLanes / 2>
MCO_INLINE float SumOfTwoBestLanes(Vec firsts, Vec seconds) {
  const Vec others = Exchanged<kDistance>(firsts);
  seconds = Larger(Min(firsts, others), Larger(seconds, Exchanged<kDistance>(seconds)));
  firsts = Larger(firsts, others);
  if constexpr (kDistance > 1) return SumOfTwoBestLanes<kDistance / 2>(firsts, seconds);
  return firsts[0] + seconds[0];
}

float SumOfTwoBest(const float* keys, int64_t count) {
  Vec firsts = Splat(kMoeTaken), seconds = firsts;
  ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec key = Padded(Load(keys + i, lanes), kMoeTaken, lanes);
    seconds = Min(firsts, Larger(key, seconds));
    firsts = Larger(key, firsts);
  });
  return SumOfTwoBestLanes(firsts, seconds);
}

void ExcludeGroups(const MoeArgs& args, float* keys, float* sums) {
  const int64_t size = args.experts / args.groups;
  ForVectors(args.groups, [&](int64_t i) MCO_LAMBDA { Store(sums + i, Splat(kMoeTaken), Whole{}); });
  for (int64_t group = 0; group < args.groups; ++group) sums[group] = SumOfTwoBest(keys + group * size, size);
  for (int64_t rank = 0; rank < args.top_groups; ++rank) TakeBest(sums, args.groups);
  for (int64_t group = 0; group < args.groups; ++group) {
    if (sums[group] == kMoeTaken) continue;
    for (int64_t i = group * size; i < (group + 1) * size; ++i) keys[i] = kMoeExcluded;
  }
}

}  // namespace

template <>
void MoeRouteRows<kIsa>(const MoeArgs& args, int64_t begin, int64_t end, float* scratch, float* weights,
                        int32_t* experts, int32_t* counts) {
  float *scores = scratch, *keys = scores + args.pitch, *sums = keys + args.pitch;
  WithElements(args.element, args.bias_element, [&](auto t, auto b) {
    for (int64_t row = begin; row < end; ++row) {
      Score<false, decltype(t)>(args, row, scores);
      MakeKeys(scores, static_cast<const decltype(b)*>(args.bias), args.experts, keys);
      if (args.groups > 0) ExcludeGroups(args, keys, sums);
      const int64_t first = row * args.top_k, last = first + args.top_k;
      double total = kMoeEps;
      for (int64_t at = first; at < last; ++at) {
        experts[at] = TakeBest(keys, args.experts);
        ++counts[experts[at]];
        total += scores[experts[at]];
      }
      const float divisor = args.normalize ? static_cast<float>(total) : 1;
      for (int64_t at = first; at < last; ++at) weights[at] = scores[experts[at]] / divisor * args.scale;
    }
  });
}

template <>
void MoeRouteGradRows<kIsa>(const MoeArgs& args, int64_t begin, int64_t end, float* scratch,
                            const float* dweights, const int32_t* experts, void* dlogits) {
  float *scores = scratch, *slopes = scores + args.pitch, *gradient = slopes + args.pitch;
  WithElement(args.element, [&](auto t) {
    using T = decltype(t);
    for (int64_t row = begin; row < end; ++row) {
      const auto for_chosen = [&](auto body) {
        for (int64_t at = row * args.top_k; at < (row + 1) * args.top_k; ++at) {
          if (experts[at] >= 0 && experts[at] < args.experts) body(experts[at], double{dweights[at]});
        }
      };
      Score<true, T>(args, row, scores, slopes);
      double total = kMoeEps, products = 0;
      for_chosen([&](int32_t expert, double dweight) {
        total += scores[expert];
        products += scores[expert] * dweight;
      });
      const double mean = args.normalize ? products / total : 0;
      const double factor = args.normalize ? args.scale / total : args.scale;
      std::memset(gradient, 0, args.pitch * sizeof(float));
      for_chosen([&](int32_t expert, double dweight) {
        gradient[expert] = static_cast<float>((dweight - mean) * factor);
      });
      ThroughScores(args, scores, slopes, gradient, static_cast<T*>(dlogits) + row * args.experts);
    }
  });
}

template <>
void MoeLoadTokens<kIsa>(const MoeArgs& args, int64_t sequence, int64_t begin, int64_t end, float* scratch,
                         double* shares, int32_t* counts) {
  float *scores = scratch, *keys = scores + args.pitch;
  WithElement(args.element, [&](auto t) {
    for (int64_t token = begin; token < end; ++token) {
      Score<false, decltype(t)>(args, token * args.sequences + sequence, scores);
      MakeKeys<float>(scores, nullptr, args.experts, keys);
      for (int64_t rank = 0; rank < args.top_k; ++rank) ++counts[TakeBest(keys, args.experts)];
      const double factor = 1.0 / (Sum(scores, args.experts) + kMoeEps);
      for (int64_t expert = 0; expert < args.experts; ++expert) shares[expert] += scores[expert] * factor;
    }
  });
}

template <>
void MoeLoadGradRows<kIsa>(const MoeArgs& args, int64_t begin, int64_t end, float* scratch,
                           const float* dshares, void* dlogits) {
  float *scores = scratch, *slopes = scores + args.pitch, *gradient = slopes + args.pitch;
  WithElement(args.element, [&](auto t) {
    using T = decltype(t);
    for (int64_t row = begin; row < end; ++row) {
      const float* given = dshares + row % args.sequences * args.experts;
      Score<true, T>(args, row, scores, slopes);
      ForLanes(args.experts, [&](int64_t i, auto lanes)
                                 MCO_LAMBDA { Store(gradient + i, Load(given + i, lanes), Whole{}); });
      const float total = Sum(scores, args.experts) + kMoeEps;
      const float mean = Dot(gradient, scores, args.experts) / total;
      ForVectors(args.experts, [&](int64_t i) MCO_LAMBDA {
        Store(gradient + i, (At(gradient + i) - mean) / total, Whole{});
      });
      ThroughScores(args, scores, slopes, gradient, static_cast<T*>(dlogits) + row * args.experts);
    }
  });
}

}  // namespace mco
