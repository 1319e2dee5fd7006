#include "op_impl/cpu/rope.h"

#include "op_impl/cpu/simd/output.h"

namespace mco {
namespace {

// The formulas are in tiling/rope_shape.h.
template <bool kBackward, class T, class W>
MCO_INLINE void RotateHalves(const T* x, const W* cos, const W* sin, T* y, int64_t rotary_dim) {
  const int64_t half = rotary_dim / 2;
  ForLanes(half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec a = LoadNext(x + i, lanes), b = LoadNext(x + half + i, lanes);
    const Vec sin_a = Load(sin + i, lanes), sin_b = Load(sin + half + i, lanes);
    Store(y + i, Fma(a, Load(cos + i, lanes), kBackward ? b * sin_b : -(b * sin_a)), lanes);
    Store(y + half + i, Fma(b, Load(cos + half + i, lanes), kBackward ? -(a * sin_a) : a * sin_b), lanes);
  });
}

template <bool kBackward, class T, class W>
MCO_INLINE void RotateNeighbours(const T* x, const W* cos, const W* sin, T* y, int64_t rotary_dim) {
  Bits signs{};
  for (int lane = kBackward ? 1 : 0; lane < kLanes; lane += 2) signs[lane] = 0x80000000u;
  ForLanes(rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec v = LoadNext(x + i, lanes), s = Load(sin + i, lanes);
    const Vec crossed = kBackward ? SwapNeighbours(v * s) : SwapNeighbours(v) * s;
    Store(y + i, Fma(v, Load(cos + i, lanes), Vec(Bits(crossed) ^ signs)), lanes);
  });
}

template <class T, class W, bool kInterleaved, bool kBackward>
void Block(const RopeArgs& args, int tensor, int64_t first, int64_t count, const int64_t* rows) {
  const RopeProblem p = args.problem;
  const int64_t heads = p.heads[tensor], head_stride = p.heads_outside ? p.inner * p.head_dim : p.head_dim;
  const T* in = static_cast<const T*>(args.in[tensor]);
  T* out = static_cast<T*>(args.out[tensor]);
  const W *cos = static_cast<const W*>(args.cos), *sin = static_cast<const W*>(args.sin);

  int64_t starts[kRopeBlock];  // of each token's first head
  for (int64_t i = 0; i < count; ++i) {
    const int64_t token = first + i, inner = p.heads_outside ? token % p.inner : 0;
    starts[i] = ((token - inner) * heads + inner) * p.head_dim;
  }

  const auto rotate = [&](const T* x, int64_t row, T* y) MCO_LAMBDA {
    if (row < 0) {
      return ForLanes(p.head_dim,
                      [&](int64_t c, auto lanes) { Store(y + c, Splat(__builtin_nanf("")), lanes); });
    }
    if (kInterleaved) {
      RotateNeighbours<kBackward>(x, cos + row * p.rotary_dim, sin + row * p.rotary_dim, y, p.rotary_dim);
    } else {
      RotateHalves<kBackward>(x, cos + row * p.rotary_dim, sin + row * p.rotary_dim, y, p.rotary_dim);
    }
    using Raw = std::conditional_t<sizeof(T) == 4, Vec, Shorts>;
    ForLanes(p.head_dim - p.rotary_dim, [&](int64_t c, auto lanes) MCO_LAMBDA {
      Prefetch(x + p.rotary_dim + c);
      Write(y + p.rotary_dim + c, Read<Raw>(x + p.rotary_dim + c, lanes), lanes);
    });
  };

  // In the order of memory.
  Output output(args.stream && p.head_dim * static_cast<int64_t>(sizeof(T)) <= kMostPieceBytes);
  const int64_t slow = p.heads_outside ? heads : count, fast = p.heads_outside ? count : heads;
  for (int64_t a = 0; a < slow; ++a) {
    for (int64_t b = 0; b < fast; ++b) {
      const int64_t token = p.heads_outside ? b : a,
                    start = starts[token] + (p.heads_outside ? a : b) * head_stride;
      rotate(in + start, rows[token], output.Open(out + start, p.head_dim));
      output.Close();
    }
  }
}

}  // namespace

template <>
void RopeBlock<kIsa>(const RopeArgs& args, int64_t first, int64_t count, const int64_t* rows) {
  const RopeProblem& p = args.problem;
  WithElements(args.element, args.table_element, [&](auto element, auto table_element) {
    using T = decltype(element);
    using W = decltype(table_element);
    const auto forward = p.interleaved ? Block<T, W, true, false> : Block<T, W, false, false>;
    const auto backward = p.interleaved ? Block<T, W, true, true> : Block<T, W, false, true>;
    for (int tensor : {0, 1}) (p.backward ? backward : forward)(args, tensor, first, count, rows);
  });
}

}  // namespace mco
