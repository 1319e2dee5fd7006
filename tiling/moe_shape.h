// Shape rules of a mixture of experts' router, and of the statistics for its balancing losses.
#pragma once

#include <cmath>

#include "moe_scores_tiling.h"
#include "schema.h"

namespace mco {
namespace moe_shape {

constexpr int64_t kMostExperts = 2048;  // a token's scores stay whole in UB

// Returns the number of experts.
inline int64_t CheckLogits(const Shape& logits, const Attrs& attrs) {
  RequireRows("logits", logits);
  const int64_t experts = LastAxis(logits), score = attrs.Int("score");
  if (experts == 0 || experts > kMostExperts)
    RefuseShape("logits", logits, "a last axis of 1 to " + Text(kMostExperts) + " experts");
  if (score < 0 || score >= kMoeScores)
    throw ShapeError("score is " + std::to_string(score) + ", which names no function");
  return experts;
}

inline void RequireCount(const char* name, int64_t count, int64_t most, const char* what) {
  if (count >= 1 && (most == kUnknownLength || count <= most)) return;
  throw ShapeError(std::string(name) + " is " + std::to_string(count) + ", but needs to be from 1 to " +
                   Text(most) + ", " + what);
}

inline void CheckGroups(int64_t experts, const Attrs& attrs) {
  const int64_t groups = attrs.Int("groups"), top_groups = attrs.Int("top_groups");
  if (groups == 0) return;
  if (groups < 0 || (experts != kUnknownLength && (experts % groups != 0 || experts / groups < 2))) {
    throw ShapeError("groups is " + std::to_string(groups) + ", but needs to cut the " + Text(experts) +
                     " experts into equal runs of at least 2");
  }
  RequireCount("top_groups", top_groups, groups, "the number of groups");
  if (experts == kUnknownLength) return;
  RequireCount("top_k", attrs.Int("top_k"), experts / groups * top_groups,
               "the experts in top_groups groups");
}

inline Shapes Route(const Shapes& in, const Attrs& attrs) {
  const int64_t experts = CheckLogits(in[0], attrs);
  RequireCount("top_k", attrs.Int("top_k"), experts, "the number of experts");
  CheckGroups(experts, attrs);
  if (attrs.Flag("biased")) RequireShape("bias", in[1], Shape(1, experts), "the last axis of logits");
  if (!std::isfinite(attrs.Float("scale"))) throw ShapeError("scale needs to be finite");
  const Shape chosen = WithLastAxis(in[0], attrs.Int("top_k"));
  return Shapes{chosen, chosen, Shape(1, experts)};
}

inline Shapes RouteGrad(const Shapes& in, const Attrs& attrs) {
  const int64_t experts = CheckLogits(in[1], attrs);
  RequireCount("top_k", attrs.Int("top_k"), experts, "the number of experts");
  const Shape chosen = WithLastAxis(in[1], attrs.Int("top_k"));
  RequireShape("dweights", in[0], chosen, "like the weights");
  RequireShape("experts", in[2], chosen, "like the weights");
  return Shapes{in[1]};
}

inline Shape Shares(const Shape& logits, const Attrs& attrs) {
  CheckLogits(logits, attrs);
  if (!HasRank(logits)) return logits;
  if (logits.size() < 2) RefuseShape("logits", logits, "at least two axes, [tokens, ..., experts]");
  return Shape(logits.begin() + 1, logits.end());
}

inline Shapes Load(const Shapes& in, const Attrs& attrs) {
  const Shape shares = Shares(in[0], attrs);
  RequireCount("top_k", attrs.Int("top_k"), LastAxis(in[0]), "the number of experts");
  return Shapes{shares, shares};
}

inline Shapes LoadGrad(const Shapes& in, const Attrs& attrs) {
  RequireShape("dshares", in[0], Shares(in[1], attrs), "like the shares");
  return Shapes{in[1]};
}

}  // namespace moe_shape

// `groups` is 0 for none.
inline Schema MoeRouteSchema() {
  return {"moe_route",
          {{"logits", AnyFloat()}, {"bias", Float32Or("logits")}},
          {{"top_k", AttrType::kInt},
           {"score", AttrType::kInt},
           {"biased", AttrType::kBool},
           {"groups", AttrType::kInt},
           {"top_groups", AttrType::kInt},
           {"normalize", AttrType::kBool},
           {"scale", AttrType::kFloat}},
          {{"weights", Only("float32")}, {"experts", Only("int32")}, {"counts", Only("int32")}},
          moe_shape::Route,
          Kernels::kCpuAndAscendC};
}

inline Schema MoeRouteGradSchema() {
  return {"moe_route_grad",
          {{"dweights", Only("float32")}, {"logits", AnyFloat()}, {"experts", Only("int32")}},
          {{"top_k", AttrType::kInt},
           {"score", AttrType::kInt},
           {"normalize", AttrType::kBool},
           {"scale", AttrType::kFloat}},
          {{"dlogits", Like("logits")}},
          moe_shape::RouteGrad,
          Kernels::kCpuAndAscendC};
}

inline Schema MoeLoadSchema() {
  return {"moe_load",
          {{"logits", AnyFloat()}},
          {{"top_k", AttrType::kInt}, {"score", AttrType::kInt}},
          {{"shares", Only("float32")}, {"counts", Only("int32")}},
          moe_shape::Load,
          Kernels::kCpuAndAscendC};
}

inline Schema MoeLoadGradSchema() {
  return {"moe_load_grad",
          {{"dshares", Only("float32")}, {"logits", AnyFloat()}},
          {{"score", AttrType::kInt}},
          {{"dlogits", Like("logits")}},
          moe_shape::LoadGrad,
          Kernels::kCpuAndAscendC};
}

// The logits as [tokens, sequences, experts]. The router has one sequence; moe_load sums over the first axis.
struct MoeSizes {
  int64_t tokens;
  int64_t sequences;
  int64_t experts;
};

inline MoeSizes RouteSizes(const Shape& logits) { return {RowCount(logits), 1, logits.back()}; }

inline MoeSizes LoadSizes(const Shape& logits) {
  int64_t sequences = 1;
  for (size_t axis = 1; axis + 1 < logits.size(); ++axis) sequences *= logits[axis];
  return {logits[0], sequences, logits.back()};
}

}  // namespace mco
