#include "op_impl/rope/cpu/rope.h"

#include "op_impl/common/cpu/simd/output.h"

namespace mco {
namespace {

// In either direction, y = x * own + (x's partner) * other. A token's factors are worked out from its
// table rows once, for all heads. The formulas are in tiling/rope_shape.h.
template <class W>
void PrepareFactors(const RopeProblem& p, const W* cos, const W* sin, float* own, float* other) {
  const int64_t half = p.rotary_dim / 2;
  ForLanes(p.rotary_dim,
           [&](int64_t i, auto lanes) MCO_LAMBDA { Store(own + i, LoadNext(cos + i, lanes), lanes); });
  if (p.interleaved) {
    Vec signs;
    for (int lane = 0; lane < kLanes; ++lane) signs[lane] = lane % 2 == 0 ? -1 : 1;
    return ForLanes(p.rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
      const Vec forward = LoadNext(sin + i, lanes) * signs;
      Store(other + i, p.backward ? SwapNeighbours(forward) : forward, lanes);
    });
  }
  ForLanes(half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Store(other + (p.backward ? half : 0) + i, -LoadNext(sin + i, lanes), lanes);
    Store(other + (p.backward ? 0 : half) + i, LoadNext(sin + half + i, lanes), lanes);
  });
}

template <bool kInterleaved, class T>
MCO_INLINE void RotateHead(const T* x, const float* own, const float* other, T* y, int64_t rotary_dim,
                           int64_t head_dim) {
  const auto put = [&](int64_t i, Vec v, Vec partner, auto lanes) MCO_LAMBDA {
    Store(y + i, Fma(v, Load(own + i, lanes), partner * Load(other + i, lanes)), lanes);
  };
  const int64_t half = rotary_dim / 2;
  ForLanes(kInterleaved ? rotary_dim : half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec a = LoadNext(x + i, lanes),
              b = kInterleaved ? SwapNeighbours(a) : LoadNext(x + half + i, lanes);
    put(i, a, b, lanes);
    if (!kInterleaved) put(half + i, b, a, lanes);
  });
  using Raw = std::conditional_t<sizeof(T) == 4, Vec, Shorts>;
  ForLanes(head_dim - rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Prefetch(x + rotary_dim + i);
    Write(y + rotary_dim + i, Read<Raw>(x + rotary_dim + i, lanes), lanes);
  });
}

// kFixed is the size of whole rotated heads if it is known here, so that their loops unroll; else 0.
template <class T, bool kInterleaved, int64_t kFixed>
void Rotate(const RopeArgs& args, int tensor, const RopeTokens tokens) {
  const RopeProblem p = args.problem;
  const int64_t head_dim = kFixed ? kFixed : p.head_dim, rotary_dim = kFixed ? kFixed : p.rotary_dim;
  const int64_t heads = p.heads[tensor], head_stride = p.heads_outside ? p.inner * head_dim : head_dim;
  const T* in = static_cast<const T*>(args.in[tensor]);
  T* out = static_cast<T*>(args.out[tensor]);

  int64_t starts[kRopeBlock];  // of each token's first head
  for (int64_t i = 0; i < tokens.count; ++i) {
    const int64_t token = tokens.first + i, inner = p.heads_outside ? token % p.inner : 0;
    starts[i] = ((token - inner) * heads + inner) * head_dim;
  }

  // In the order of memory.
  Output output(args.stream && head_dim * static_cast<int64_t>(sizeof(T)) <= kMostPieceBytes);
  const int64_t slow = p.heads_outside ? heads : tokens.count, fast = p.heads_outside ? tokens.count : heads;
  for (int64_t a = 0; a < slow; ++a) {
    for (int64_t b = 0; b < fast; ++b) {
      const int64_t token = p.heads_outside ? b : a,
                    start = starts[token] + (p.heads_outside ? a : b) * head_stride;
      const float* own = tokens.factors + 2 * token * rotary_dim;
      T* y = output.Open(out + start, head_dim);
      if (tokens.rows[token] >= 0) {
        RotateHead<kInterleaved>(in + start, own, own + rotary_dim, y, rotary_dim, head_dim);
      } else {
        ForLanes(head_dim,
                 [&](int64_t i, auto lanes) MCO_LAMBDA { Store(y + i, Splat(__builtin_nanf("")), lanes); });
      }
      output.Close();
    }
  }
}

template <class T, bool kInterleaved>
auto RotateFor(const RopeProblem& p) {
  const int64_t whole = p.rotary_dim == p.head_dim ? p.head_dim : 0;
  return whole == 128  ? Rotate<T, kInterleaved, 128>
         : whole == 64 ? Rotate<T, kInterleaved, 64>
                       : Rotate<T, kInterleaved, 0>;
}

}  // namespace

template <>
void RopeBlock<kIsa>(const RopeArgs& args, const RopeTokens& tokens) {
  const RopeProblem p = args.problem;
  WithElement(args.table_element, [&](auto element) {
    const auto *cos = static_cast<const decltype(element)*>(args.cos),
               *sin = static_cast<decltype(cos)>(args.sin);
    for (int64_t i = 0; i < tokens.count; ++i) {
      if (tokens.rows[i] < 0) continue;
      const int64_t row = tokens.rows[i] * p.rotary_dim;
      float* own = tokens.factors + 2 * i * p.rotary_dim;
      PrepareFactors(p, cos + row, sin + row, own, own + p.rotary_dim);
    }
  });
  WithElement(args.element, [&](auto element) {
    using T = decltype(element);
    for (int tensor : {0, 1})
      (p.interleaved ? RotateFor<T, true>(p) : RotateFor<T, false>(p))(args, tensor, tokens);
  });
}

}  // namespace mco
