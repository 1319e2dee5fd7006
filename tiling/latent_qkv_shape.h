// Shape rules of the step from latent attention's projections to q, k and v, and of its gradient.
//
// A head of q is [N | R], one of kv is [N | V], and k_rope is one head of R. Then k is [N | R], and v is V.
// The step is linear, so the gradient's inputs are those of the three results, then the tables.
#pragma once

#include "rope_shape.h"

namespace mco {

constexpr int64_t kMostLatentChannels = 1024;  // for each of N, R and V

struct LatentProblem {
  RopeProblem q;
  RopeProblem key;  // of k_rope
  int64_t plain;    // N
  int64_t values;   // V
};

namespace latent_rule {

// Applies a rule of rope to q.
template <class Rule>
auto AsRope(Rule rule, const Shapes& in, Attrs attrs, bool backward) -> decltype(rule(in, attrs)) {
  attrs.Add({"backward", AttrType::kBool}, backward);
  return rule(Shapes{in[0], in[3], in[4], in[5]}, attrs);
}

inline int64_t Sum(int64_t a, int64_t b) {
  return a == kUnknownLength || b == kUnknownLength ? kUnknownLength : a + b;
}
inline int64_t Difference(int64_t a, int64_t b) {
  return a == kUnknownLength || b == kUnknownLength ? kUnknownLength : a - b;
}

// What both directions take from q and the tables.
struct Heads {
  Heads(const Shapes& in, const Attrs& attrs)
      : axes(AxesOf(LayoutOf(attrs.Int("layout")))), q(Ranked("q", in[0], axes)) {
    AsRope(rope_rule::OutputShapes, in, attrs, false);
    const int64_t rotary_dim = LastAxis(in[3]);
    plain = Difference(q.back(), rotary_dim);
    if (rotary_dim == 0 || rotary_dim > kMostLatentChannels)
      RefuseShape("cos", in[3], "a last axis from 2 up to " + Text(kMostLatentChannels));
    if (plain > kMostLatentChannels)
      RefuseShape("q", q, "at most " + Text(kMostLatentChannels) + " channels that do not turn");
    key = WithLastAxis(q, rotary_dim);
    key[axes.head] = 1;
  }

  // The head size of a tensor that is otherwise like q.
  int64_t WidthOf(const char* argument, const Shape& x) const {
    RequireShape(argument, x, WithLastAxis(q, Ranked(argument, x, axes).back()),
                 "like q but for the head size");
    return LastAxis(x);
  }

  Axes axes;
  Shape q;
  Shape key;
  int64_t plain;
};

inline void RequireValues(const char* argument, const Shape& x, int64_t plain) {
  if (plain == kUnknownLength || LastAxis(x) == kUnknownLength) return;
  if (plain < x.back() && x.back() <= plain + kMostLatentChannels) return;
  RefuseShape(
      argument, x,
      "heads of " + Text(plain) + " channels for k, then 1 to " + Text(kMostLatentChannels) + " for v");
}

inline Shapes OutputShapes(const Shapes& in, const Attrs& attrs) {
  const Heads heads(in, attrs);
  const int64_t width = heads.WidthOf("kv", in[1]);
  RequireValues("kv", in[1], heads.plain);
  RequireShape("k_rope", in[2], heads.key, "one head of the tables' width");
  return Shapes{heads.q, heads.q, WithLastAxis(heads.q, Difference(width, heads.plain))};
}

inline Shapes GradShapes(const Shapes& in, const Attrs& attrs) {
  const Heads heads(in, attrs);
  RequireShape("dy_k", in[1], heads.q, "like dy_q");
  const int64_t values = heads.WidthOf("dy_v", in[2]);
  RequireValues("dy_v", in[2], 0);
  return Shapes{heads.q, WithLastAxis(heads.q, Sum(heads.plain, values)), heads.key};
}

inline std::vector<AttrSpec> AttrSpecs() {
  return {{"layout", AttrType::kInt}, {"interleaved", AttrType::kBool}, {"lookup", AttrType::kBool}};
}

}  // namespace latent_rule

// For fully known shapes that passed the rule.
inline LatentProblem DescribeLatent(const Shapes& in, const Attrs& attrs, bool backward) {
  LatentProblem p;
  p.q = p.key = latent_rule::AsRope(DescribeRope, in, attrs, backward);
  p.q.tail = true;
  p.key.heads[0] = 1;
  p.key.head_dim = p.q.rotary_dim;
  p.plain = p.q.head_dim - p.q.rotary_dim;
  p.values = backward ? in[2].back() : in[1].back() - p.plain;
  return p;
}

inline Schema LatentQkvSchema() {
  return {"latent_qkv",
          {{"q", AnyFloat()},
           {"kv", Like("q")},
           {"k_rope", Like("q")},
           {"cos", Float32Or("q")},
           {"sin", Like("cos")},
           {"positions", AnyIndex()}},
          latent_rule::AttrSpecs(),
          {{"q_out", Like("q")}, {"k", Like("q")}, {"v", Like("q")}},
          latent_rule::OutputShapes,
          Kernels::kCpuAndAscendC};
}

inline Schema LatentQkvGradSchema() {
  return {"latent_qkv_grad",
          {{"dy_q", AnyFloat()},
           {"dy_k", Like("dy_q")},
           {"dy_v", Like("dy_q")},
           {"cos", Float32Or("dy_q")},
           {"sin", Like("cos")},
           {"positions", AnyIndex()}},
          latent_rule::AttrSpecs(),
          {{"dq", Like("dy_q")}, {"dkv", Like("dy_q")}, {"dk_rope", Like("dy_q")}},
          latent_rule::GradShapes,
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
