#include "op_impl/latent_qkv/cpu/latent_qkv.h"

#include "op_impl/common/cpu/simd/output.h"
#include "op_impl/rope/cpu/simd/rotation.h"

namespace mco {
namespace {

template <class T>
MCO_INLINE void CopyNext(const T* from, T* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T)) Prefetch(from + i);
  PassThrough(from, to, count, false);
}

template <class T>
bool Streams(const LatentArgs& args, int64_t width) {
  return args.q.stream && width * static_cast<int64_t>(sizeof(T)) <= kMostPieceBytes;
}

// One token's k_rope, or its gradient.
template <class T, class Get>
MCO_INLINE void TurnKey(const RopeProblem& p, const float* factors, Get get, T* to) {
  if (!factors) return FillWithNan(to, p.rotary_dim);
  const auto put = [&](int64_t i, VecPair v, auto lanes) MCO_LAMBDA { StoreStep(to + i, v, lanes, false); };
  p.interleaved ? Turn<T, true>(factors, p.rotary_dim, get, put)
                : Turn<T, false>(factors, p.rotary_dim, get, put);
}

template <class T>
void Split(const LatentArgs& args, const RopeTokens& tokens, T* turned) {
  const RopeProblem p = args.q.problem;
  const int64_t shared = p.rotary_dim, plain = p.head_dim - shared, values = args.values;
  const T *kv = static_cast<const T*>(args.in[0]), *k_rope = static_cast<const T*>(args.in[1]);
  T *k = static_cast<T*>(args.out[0]), *v = static_cast<T*>(args.out[1]);
  for (int64_t token = 0; token < tokens.count; ++token) {
    const T* key = k_rope + (tokens.first + token) * shared;
    TurnKey(
        p, FactorsOf(tokens, token, shared),
        [&](int64_t i, auto lanes) MCO_LAMBDA { return LoadStep(key + i, lanes); }, turned + token * shared);
  }
  Output k_output(Streams<T>(args, p.head_dim)), v_output(Streams<T>(args, values));
  ForRows(p, 0, tokens, [&](int64_t row, int64_t token) MCO_LAMBDA {
    const T* from = kv + row * (plain + values);
    T* head = k_output.Open(k + row * p.head_dim, p.head_dim);
    CopyNext(from, head, plain);
    PassThrough(turned + token * shared, head + plain, shared, false);
    k_output.Close();
    CopyNext(from + plain, v_output.Open(v + row * values, values), values);
    v_output.Close();
  });
}

template <class T>
void Join(const LatentArgs& args, const RopeTokens& tokens, float* sums) {
  const RopeProblem p = args.q.problem;
  const int64_t shared = p.rotary_dim, plain = p.head_dim - shared, values = args.values;
  const T *dk = static_cast<const T*>(args.in[0]), *dv = static_cast<const T*>(args.in[1]);
  T *dkv = static_cast<T*>(args.out[0]), *dk_rope = static_cast<T*>(args.out[1]);
  std::memset(sums, 0, tokens.count * shared * sizeof(float));
  Output output(Streams<T>(args, plain + values));
  ForRows(p, 0, tokens, [&](int64_t row, int64_t token) MCO_LAMBDA {
    const T* from = dk + row * p.head_dim;
    T* head = output.Open(dkv + row * (plain + values), plain + values);
    CopyNext(from, head, plain);
    CopyNext(dv + row * values, head + plain, values);
    output.Close();
    float* sum = sums + token * shared;
    ForLanes(shared, [&](int64_t i, auto lanes) MCO_LAMBDA {
      Store(sum + i, Load(sum + i, lanes) + LoadNext(from + plain + i, lanes), lanes);
    });
  });
  for (int64_t token = 0; token < tokens.count; ++token) {
    const float* sum = sums + token * shared;
    TurnKey(
        p, FactorsOf(tokens, token, shared),
        [&](int64_t i, auto lanes) MCO_LAMBDA { return Arrange<T>(LoadInOrder(sum + i, lanes)); },
        dk_rope + (tokens.first + token) * shared);
  }
}

}  // namespace

template <>
void LatentBlock<kIsa>(const LatentArgs& args, const RopeTokens& tokens, float* scratch) {
  WithElement(args.q.element, [&](auto t) {
    using T = decltype(t);
    args.q.problem.backward ? Join<T>(args, tokens, scratch)
                            : Split(args, tokens, reinterpret_cast<T*>(scratch));
  });
}

}  // namespace mco
