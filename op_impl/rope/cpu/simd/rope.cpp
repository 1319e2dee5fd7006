#include "op_impl/common/cpu/simd/output.h"
#include "op_impl/rope/cpu/simd/rotation.h"

namespace mco {
namespace {

template <bool kInterleaved, class T>
MCO_INLINE void RotateHead(const T* x, const float* factors, T* y, int64_t head_dim, int64_t rotary_dim) {
  Turn<kInterleaved>(
      factors, rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA { return LoadNext(x + i, lanes); },
      [&](int64_t i, Vec v, auto lanes) MCO_LAMBDA { Store(y + i, v, lanes); });
  using Raw = std::conditional_t<sizeof(T) == 4, Vec, Shorts>;
  ForLanes(head_dim - rotary_dim, [&](int64_t i, auto lanes) MCO_LAMBDA {
    Prefetch(x + rotary_dim + i);
    Write(y + rotary_dim + i, Read<Raw>(x + rotary_dim + i, lanes), lanes);
  });
}

template <class T, bool kInterleaved, class Size>
void Rotate(const RopeArgs& args, int tensor, const RopeTokens& tokens, Size head_dim, Size rotary_dim) {
  const T* in = static_cast<const T*>(args.in[tensor]);
  T* out = static_cast<T*>(args.out[tensor]);
  Output output(args.stream && head_dim * static_cast<int64_t>(sizeof(T)) <= kMostPieceBytes);
  ForHeads(args.problem, tensor, tokens, [&](int64_t start, const float* factors) MCO_LAMBDA {
    T* y = output.Open(out + start, head_dim);
    if (factors) {
      RotateHead<kInterleaved>(in + start, factors, y, head_dim, rotary_dim);
    } else {
      FillWithNan(y, head_dim);
    }
    output.Close();
  });
}

}  // namespace

template <>
void RopeBlock<kIsa>(const RopeArgs& args, const RopeTokens& tokens) {
  PrepareBlock(args, tokens);
  WithElement(args.element, [&](auto t) {
    WithHeadForm(args.problem, [&](auto interleaved, auto head_dim, auto rotary_dim) {
      for (int tensor : {0, 1}) Rotate<decltype(t), interleaved>(args, tensor, tokens, head_dim, rotary_dim);
    });
  });
}

}  // namespace mco
