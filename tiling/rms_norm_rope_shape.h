// Shape rules of RoPE after the norms of q and k, and of its gradient.
//
// The gradient recomputes the norms from q and k. Its inputs are the results' gradients, then the forward
// inputs. The `tail` operators turn the last channels of a head.
#pragma once

#include "rms_norm_shape.h"
#include "rope_shape.h"

namespace mco {

// Where a launch's inputs are.
struct NormRopeInputs {
  explicit NormRopeInputs(const Shapes& in)
      : backward(in.size() > 7), q(backward ? 2 : 0), q_weight(q + 2), cos(q + 4) {}

  bool backward;
  size_t q;  // k, k_weight and sin follow their partners
  size_t q_weight;
  size_t cos;
};

namespace norm_rope_rule {

// Applies a rule of rope_qk to the rotation.
template <class Rule>
auto AsRopeQk(Rule rule, const Shapes& in, Attrs attrs) -> decltype(rule(in, attrs)) {
  const NormRopeInputs at(in);
  attrs.Add({"backward", AttrType::kBool}, at.backward);
  return rule(Shapes{in[at.q], in[at.q + 1], in[at.cos], in[at.cos + 1], in.back()}, attrs);
}

inline Shapes OutputShapes(const Shapes& in, const Attrs& attrs) {
  const NormRopeInputs at(in);
  Shapes out = AsRopeQk(rope_rule::OutputShapes, in, attrs);
  const Shape head(1, LastAxis(in[at.q]));
  RequireShape("q_weight", in[at.q_weight], head, "the head size");
  RequireShape("k_weight", in[at.q_weight + 1], head, "the head size");
  rms_norm_rule::CheckEps(attrs);
  rms_norm_rule::CheckOffset(attrs);
  if (!at.backward) return out;
  RequireShape("dy_q", in[0], out[0], "like q");
  RequireShape("dy_k", in[1], out[1], "like k");
  out.insert(out.end(), {in[at.q_weight], in[at.q_weight + 1]});
  return out;
}

}  // namespace norm_rope_rule

// For fully known shapes that passed the rule.
inline RopeProblem DescribeNormRope(const Shapes& in, const Attrs& attrs, bool tail) {
  RopeProblem problem = norm_rope_rule::AsRopeQk(DescribeRope, in, attrs);
  problem.tail = tail;
  return problem;
}

inline Schema RmsNormRopeQkSchema() {
  return {"rms_norm_rope_qk",
          {{"q", AnyFloat()},
           {"k", Like("q")},
           {"q_weight", Float32Or("q")},
           {"k_weight", Like("q_weight")},
           {"cos", Float32Or("q")},
           {"sin", Like("cos")},
           {"positions", AnyIndex()}},
          {{"layout", AttrType::kInt},
           {"interleaved", AttrType::kBool},
           {"lookup", AttrType::kBool},
           {"eps", AttrType::kFloat},
           {"offset", AttrType::kFloat}},
          {{"q_out", Like("q")}, {"k_out", Like("q")}},
          norm_rope_rule::OutputShapes,
          Kernels::kCpuAndAscendC};
}

inline Schema RmsNormRopeQkGradSchema() {
  Schema schema = RmsNormRopeQkSchema();
  schema.name = "rms_norm_rope_qk_grad";
  schema.inputs.insert(schema.inputs.begin(), {{"dy_q", Like("q")}, {"dy_k", Like("q")}});
  schema.outputs = {
      {"dq", Like("q")}, {"dk", Like("q")}, {"dq_weight", Like("q_weight")}, {"dk_weight", Like("q_weight")}};
  return schema;
}

inline Schema RmsNormRopeQkTailSchema() {
  Schema schema = RmsNormRopeQkSchema();
  schema.name = "rms_norm_rope_qk_tail";
  return schema;
}

inline Schema RmsNormRopeQkTailGradSchema() {
  Schema schema = RmsNormRopeQkGradSchema();
  schema.name = "rms_norm_rope_qk_tail_grad";
  return schema;
}

}  // namespace mco
