#include "op_impl/rope/cpu/simd/rotation.h"

namespace mco {
namespace {

// Reads from memory have to start earlier than those from a cache, by this many bytes.
constexpr int64_t kFurther = 2048;

template <class T, bool kInterleaved, bool kStreams, class Size>
void Rotate(const RopeArgs& args, int tensor, const RopeTokens& tokens, Size head_dim, Size rotary_dim) {
  const T* in = static_cast<const T*>(args.in[tensor]);
  T* out = static_cast<T*>(args.out[tensor]);
  const int64_t passing = head_dim - rotary_dim, first = args.problem.tail ? passing : 0;
  ForHeads(args.problem, tensor, tokens, [&](int64_t start, const float* factors) MCO_LAMBDA {
    const T* x = in + start;
    T* y = out + start;
    if (!factors) return FillWithNan(y, head_dim);
    for (int64_t i = 0; i < head_dim; i += kCacheLine / sizeof(T)) {
      Prefetch(x + i + (kStreams ? kFurther / sizeof(T) : 0));
      if (!kStreams) Prefetch(y + i);
    }
    PassThrough(x, y, first, kStreams);
    Turn<T, kInterleaved, kStreams>(
        factors, rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA { return LoadStep(x + first + i, lanes); },
        [&](int64_t i, VecPair v, auto lanes) MCO_LAMBDA { StoreStep(y + first + i, v, lanes, kStreams); });
    PassThrough(x + first + rotary_dim, y + first + rotary_dim, passing - first, kStreams);
  });
  if (kStreams) FinishStreaming();
}

}  // namespace

template <>
void RopeBlock<kIsa>(const RopeArgs& args, const RopeTokens& tokens) {
  const RopeProblem& p = args.problem;
  const int64_t part = p.interleaved ? p.rotary_dim : p.rotary_dim / 2;
  const bool stream = args.stream && part % kStep == 0 && part <= kMostStreamedHalf;
  WithElement(args.element, [&](auto t) {
    using T = decltype(t);
    PrepareBlock<T>(args, tokens);
    WithHeadForm(p, [&](auto interleaved, auto head_dim, auto rotary_dim) {
      for (int tensor : {0, 1}) {
        if (stream && CanStream(static_cast<T*>(args.out[tensor]), head_dim)) {
          Rotate<T, interleaved, kCanStream>(args, tensor, tokens, head_dim, rotary_dim);
        } else {
          Rotate<T, interleaved, false>(args, tensor, tokens, head_dim, rotary_dim);
        }
      }
    });
  });
}

}  // namespace mco
