// With s = 1 / sqrt(mean(x^2) + eps), n = x s, w = offset + weight, d = dy turned back, and g = d w:
//   y = n w, turned      dx = s (g - n mean(g n))      dweight = the sum of d n over the heads
#include "op_impl/rms_norm_rope/cpu/rms_norm_rope.h"

#include "op_impl/common/cpu/simd/output.h"
#include "op_impl/rms_norm/cpu/rms_norm.h"
#include "op_impl/rms_norm/cpu/simd/measures.h"
#include "op_impl/rope/cpu/simd/rotation.h"

namespace mco {
namespace {

struct Head {
  int64_t start;
  const float* factors;
  Measures measures;
};

// Visits heads twice: `measure(start, factors)` gives a head's Measures, and `finish(head, results)` writes
// it. Each is finished after the next is measured, so that nothing waits for its square root.
template <class T, class Measurer, class Finisher>
MCO_INLINE void ForMeasuredHeads(const RopeArgs& args, int tensor, const RopeTokens& tokens, int64_t head_dim,
                                 Measurer measure, Finisher finish) {
  T* out = static_cast<T*>(args.out[tensor]);
  Output output(args.stream && head_dim * static_cast<int64_t>(sizeof(T)) <= kMostPieceBytes);
  const auto write = [&](const Head& head) MCO_LAMBDA {
    finish(head, output.Open(out + head.start, head_dim));
    output.Close();
  };
  Head waiting{-1, nullptr, {}};
  ForHeads(args.problem, tensor, tokens, [&](int64_t start, const float* factors) MCO_LAMBDA {
    const Head measured = std::exchange(waiting, {start, factors, measure(start, factors)});
    if (measured.start >= 0) write(measured);
  });
  if (waiting.start >= 0) write(waiting);
}

// `Turn`, and the other channels as they are. The steps are in the elements' order.
template <bool kInterleaved, class Get, class Put>
MCO_INLINE void TurnHead(const float* factors, int64_t head_dim, int64_t rotary_dim, bool tail, Get get,
                         Put put) {
  const int64_t turning = tail ? head_dim - rotary_dim : 0, passing = tail ? 0 : rotary_dim;
  Turn<float, kInterleaved>(
      factors, rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA { return get(turning + i, lanes); },
      [&](int64_t i, VecPair v, auto lanes) MCO_LAMBDA { put(turning + i, v, lanes); });
  ForSteps(head_dim - rotary_dim,
           [&](int64_t i, auto lanes) MCO_LAMBDA { put(passing + i, get(passing + i, lanes), lanes); });
}

template <class T, bool kInterleaved, class Size>
void Forward(const NormRopeArgs& args, int tensor, const RopeTokens& tokens, Size head_dim, Size rotary_dim) {
  const T* x = static_cast<const T*>(args.rope.in[tensor]);
  const float* weight = args.weights[tensor];
  const double inverse_width = 1.0 / head_dim, eps = args.eps;
  const auto measure = [&](int64_t start, const float*) MCO_LAMBDA {
    const auto row = [&](int64_t i, auto lanes) MCO_LAMBDA {
      PrefetchStep(x + start + i);
      return LoadStep(x + start + i, lanes);
    };
    return Measure<false>(head_dim, inverse_width, eps, row, row);
  };
  const auto finish = [&](const Head& head, T* y) MCO_LAMBDA {
    if (!head.factors) return FillWithNan(y, head_dim);
    WithPrescale(head.measures, [&](auto prescale) MCO_LAMBDA {
      const auto normed = [&](int64_t i, auto lanes) MCO_LAMBDA {
        return prescale(LoadInOrder(x + head.start + i, lanes)) * head.measures.scale *
               LoadInOrder(weight + i, lanes);
      };
      TurnHead<kInterleaved>(head.factors, head_dim, rotary_dim, args.rope.problem.tail, normed,
                             [&](int64_t i, VecPair v, auto lanes)
                                 MCO_LAMBDA { StoreInOrder(y + i, v, lanes); });
    });
  };
  ForMeasuredHeads<T>(args.rope, tensor, tokens, head_dim, measure, finish);
}

// The two rows of `scratch` take turns to hold a head's d.
template <class T, bool kInterleaved, class Size>
void Backward(const NormRopeArgs& args, int tensor, const RopeTokens& tokens, Size head_dim, Size rotary_dim,
              float* dweight, float* scratch) {
  const T *x = static_cast<const T*>(args.rope.in[tensor]), *dy = static_cast<const T*>(args.dy[tensor]);
  const float* weight = args.weights[tensor];
  const double inverse_width = 1.0 / head_dim, eps = args.eps;
  const int64_t row = PaddedWidth(head_dim);
  int64_t measured = 0, finished = 0;
  const auto measure = [&](int64_t start, const float* factors) MCO_LAMBDA {
    float* d = scratch + (measured++ & 1) * row;
    if (factors) {
      TurnHead<kInterleaved>(
          factors, head_dim, rotary_dim, args.rope.problem.tail,
          [&](int64_t i, auto lanes) MCO_LAMBDA {
            PrefetchStep(dy + start + i);
            return LoadInOrder(dy + start + i, lanes);
          },
          [&](int64_t i, VecPair v, auto lanes) MCO_LAMBDA { StoreInOrder(d + i, v, lanes); });
    } else {
      FillWithNan(d, head_dim);
    }
    const auto head = [&](int64_t i, auto lanes) MCO_LAMBDA {
      PrefetchStep(x + start + i);
      return LoadInOrder(x + start + i, lanes);
    };
    const auto g = [&](int64_t i, auto lanes)
                       MCO_LAMBDA { return LoadInOrder(d + i, lanes) * LoadInOrder(weight + i, lanes); };
    return Measure<true>(head_dim, inverse_width, eps, head, g);
  };
  const auto finish = [&](const Head& head, T* dx) MCO_LAMBDA {
    const float* turned = scratch + (finished++ & 1) * row;
    const Measures m = head.measures;
    WithPrescale(m, [&](auto prescale) MCO_LAMBDA {
      ForLanes(head_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
        const Vec n = prescale(Load(x + head.start + i, lanes)) * m.scale, d = Load(turned + i, lanes);
        Store(dweight + i, Fma(d, n, Load(dweight + i, lanes)), lanes);
        Store(dx + i, prescale(Fma(n, Splat(-m.mean), d * Load(weight + i, lanes)) * m.scale), lanes);
      });
    });
  };
  ForMeasuredHeads<T>(args.rope, tensor, tokens, head_dim, measure, finish);
}

// Calls body(T{}, interleaved, tensor, head_dim, rotary_dim) for q and for k.
template <class Body>
void ForBothTensors(const RopeArgs& args, const RopeTokens& tokens, Body body) {
  PrepareBlock<float>(args, tokens);
  WithElement(args.element, [&](auto t) {
    WithHeadForm(args.problem, [&](auto interleaved, auto head_dim, auto rotary_dim) {
      for (int tensor : {0, 1}) body(t, interleaved, tensor, head_dim, rotary_dim);
    });
  });
}

}  // namespace

template <>
void NormRopeBlock<kIsa>(const NormRopeArgs& args, const RopeTokens& tokens) {
  ForBothTensors(args.rope, tokens,
                 [&](auto t, auto interleaved, int tensor, auto head_dim, auto rotary_dim) {
                   Forward<decltype(t), interleaved>(args, tensor, tokens, head_dim, rotary_dim);
                 });
}

template <>
void NormRopeGradBlock<kIsa>(const NormRopeArgs& args, const RopeTokens& tokens, float* shares,
                             float* scratch) {
  ForBothTensors(args.rope, tokens,
                 [&](auto t, auto interleaved, int tensor, auto head_dim, auto rotary_dim) {
                   Backward<decltype(t), interleaved>(args, tensor, tokens, head_dim, rotary_dim,
                                                      shares + tensor * PaddedWidth(head_dim), scratch);
                 });
}

}  // namespace mco
