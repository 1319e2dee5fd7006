#include "op_impl/cpu/rope.h"

#include "op_impl/cpu/simd/vec.h"

namespace mco {
namespace {

// The formulas are in tiling/rope_shape.h.
template <class Full, bool kBackward, class T, class W>
MCO_INLINE void RotateHalves(const T* x, const W* cos, const W* sin, T* y, int64_t rotary_dim) {
  const int64_t half = rotary_dim / 2;
  ForLanes<Full>(half, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec a = Load(x + i, lanes), b = Load(x + half + i, lanes);
    const Vec sin_a = Load(sin + i, lanes), sin_b = Load(sin + half + i, lanes);
    Store(y + i, Fma(a, Load(cos + i, lanes), kBackward ? b * sin_b : -(b * sin_a)), lanes);
    Store(y + half + i, Fma(b, Load(cos + half + i, lanes), kBackward ? -(a * sin_a) : a * sin_b), lanes);
  });
}

template <class Full, bool kBackward, class T, class W>
MCO_INLINE void RotateNeighbours(const T* x, const W* cos, const W* sin, T* y, int64_t rotary_dim) {
  Bits signs{};
  for (int lane = kBackward ? 1 : 0; lane < kLanes; lane += 2) signs[lane] = 0x80000000u;
  ForLanes<Full>(rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
    const Vec v = Load(x + i, lanes), s = Load(sin + i, lanes);
    const Vec crossed = kBackward ? SwapNeighbours(v * s) : SwapNeighbours(v) * s;
    Store(y + i, Fma(v, Load(cos + i, lanes), Vec(Bits(crossed) ^ signs)), lanes);
  });
}

template <class T, class W, class Full, bool kInterleaved, bool kBackward>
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

  const auto rotate = [&](int64_t i, int64_t head) MCO_LAMBDA {
    const T* x = in + starts[i] + head * head_stride;
    T* y = out + starts[i] + head * head_stride;
    if (rows[i] < 0) {
      return ForLanes(p.head_dim,
                      [&](int64_t c, auto lanes) { Store(y + c, Splat(__builtin_nanf("")), lanes); });
    }
    const int64_t row = rows[i] * p.rotary_dim;
    if (kInterleaved) {
      RotateNeighbours<Full, kBackward>(x, cos + row, sin + row, y, p.rotary_dim);
    } else {
      RotateHalves<Full, kBackward>(x, cos + row, sin + row, y, p.rotary_dim);
    }
    using Raw = std::conditional_t<sizeof(T) == 4, Vec, Shorts>;
    ForLanes<Full>(p.head_dim - p.rotary_dim, [&](int64_t c, auto lanes) MCO_LAMBDA {
      Write(y + p.rotary_dim + c, Read<Raw>(x + p.rotary_dim + c, lanes), lanes);
    });
  };

  // In the order of memory.
  const int64_t slow = p.heads_outside ? heads : count, fast = p.heads_outside ? count : heads;
  for (int64_t a = 0; a < slow; ++a) {
    for (int64_t b = 0; b < fast; ++b) rotate(p.heads_outside ? b : a, p.heads_outside ? a : b);
  }
}

}  // namespace

template <>
void RopeBlock<kIsa>(const RopeArgs& args, int64_t first, int64_t count, const int64_t* rows) {
  const RopeProblem& p = args.problem;
  WithElements(args.element, args.table_element, [&](auto element, auto table_element) {
    using T = decltype(element);
    using W = decltype(table_element);
    WithStores(args.stream, {static_cast<T*>(args.out[0]), static_cast<T*>(args.out[1])},
               {p.head_dim, p.rotary_dim / 2}, [&](auto full) {
                 using Full = decltype(full);
                 const auto block = p.interleaved ? p.backward ? Block<T, W, Full, true, true>
                                                               : Block<T, W, Full, true, false>
                                    : p.backward  ? Block<T, W, Full, false, true>
                                                  : Block<T, W, Full, false, false>;
                 for (int tensor : {0, 1}) block(args, tensor, first, count, rows);
               });
  });
}

}  // namespace mco
