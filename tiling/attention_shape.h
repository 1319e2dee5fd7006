// Shape rules of attention, of its gradient, and of attention over a key-value cache.
#pragma once

#include "head_layouts.h"

namespace mco {
namespace attention_rule {

// The layout is called `order`, because MindSpore's sharding takes an attribute `layout` for its own.
// A window or a softcap of 0 is none. Unless `scaled`, the scale is 1 / sqrt(head size).
inline std::vector<AttrSpec> AttrSpecs() {
  return {{"order", AttrType::kInt},     {"causal", AttrType::kBool}, {"window", AttrType::kInt},
          {"scaled", AttrType::kBool},   {"scale", AttrType::kFloat}, {"softcap", AttrType::kFloat},
          {"segmented", AttrType::kBool}};
}

// Checks q, k, v and segments, which start at in[first]. Returns y's shape: q's, with v's head size.
inline Shape Check(const Shapes& in, size_t first, const Attrs& attrs) {
  const Axes axes = AxesOf(LayoutOf(attrs.Int("order")));
  const Shape q = Ranked("q", in[first], axes), k = Ranked("k", in[first + 1], axes);
  Shape like_q = q;
  like_q[axes.seq] = k[axes.seq];
  like_q[axes.head] = k[axes.head];
  RequireShape("k", in[first + 1], like_q, "like q but for its length and head count");
  const int64_t value_size = LastAxis(Ranked("v", in[first + 2], axes));
  RequireShape("v", in[first + 2], WithLastAxis(k, value_size), "like k but for its head size");
  if (q.back() == 0 && value_size > 0) RefuseShape("q", q, "a head size of at least 1, as v has");
  const int64_t heads = q[axes.head], shared = k[axes.head];
  if (heads > 0 && (shared == 0 || (shared > 0 && heads % shared != 0))) {
    RefuseShape("k", k, "a head count that divides q's, " + Text(heads));
  }
  if (k[axes.seq] > INT32_MAX - 1024) RefuseShape("k", k, "fewer than 2^31 tokens");
  if (attrs.Flag("segmented")) {
    const int64_t keys = k[axes.seq], batch = axes.batch < 0 ? 1 : q[axes.batch];
    RequireOneOf("segments", in[first + 3], Shapes{Shape{batch, keys}, Shape{1, keys}, Shape(1, keys)},
                 ", with an id for each key");
  }
  return WithLastAxis(in[first], value_size);
}

inline Shape StatsShape(const Shape& y) { return WithLastAxis(y, 2); }

}  // namespace attention_rule

// `stats` holds each row's largest score and the reciprocal of its sum of exponentials, for the gradient.
inline Schema AttentionSchema() {
  return {"attention",
          {{"q", AnyFloat()}, {"k", Like("q")}, {"v", Like("q")}, {"segments", AnyIndex()}},
          attention_rule::AttrSpecs(),
          {{"y", Like("q")}, {"stats", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape y = attention_rule::Check(in, 0, attrs);
            return Shapes{y, attention_rule::StatsShape(y)};
          },
          Kernels::kCpu};
}

inline Schema AttentionGradSchema() {
  return {"attention_grad",
          {{"dy", Like("q")},
           {"q", AnyFloat()},
           {"k", Like("q")},
           {"v", Like("q")},
           {"segments", AnyIndex()},
           {"y", Like("q")},
           {"stats", Only("float32")}},
          attention_rule::AttrSpecs(),
          {{"dq", Like("q")}, {"dk", Like("q")}, {"dv", Like("q")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape y = attention_rule::Check(in, 1, attrs);
            RequireShape("dy", in[0], y, "like q but for v's head size");
            RequireShape("y", in[5], y, "like q but for v's head size");
            RequireShape("stats", in[6], attention_rule::StatsShape(y), "two for each row of q");
            return Shapes{in[1], in[2], in[3]};
          },
          Kernels::kCpu};
}

// Stores new_k and new_v in the cache, at the (sequence, slot) of each token in `slots`. Then it attends over
// the first `length` slots, so that one compiled graph serves a cache as it fills. The layout is BSHD.
inline Schema CachedAttentionSchema() {
  return {"cached_attention",
          {{"q", AnyFloat()},
           {"k", Like("q"), Use::kWritten},
           {"v", Like("q"), Use::kWritten},
           {"segments", AnyIndex()},
           {"length", Only("int32")},
           {"slots", Only("int32")},
           {"new_k", Like("q")},
           {"new_v", Like("q")}},
          attention_rule::AttrSpecs(),
          {{"y", Like("q")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Axes axes = AxesOf(HeadLayout::kBSHD);
            const Shape q = Ranked("q", in[0], axes), k = Ranked("k", in[1], axes);
            RequireShape("v", in[2], k, "like k");
            RequireShape("length", in[4], Shape(1, 1), "one number");
            RequireShape("slots", in[5], Shape{q[0], q[1], 2}, "a sequence and a slot for each query");
            RequireShape("new_k", in[6], Shape{q[0], q[1], k[2], k[3]}, "a key for each query");
            RequireShape("new_v", in[7], in[6], "like new_k");
            return Shapes{attention_rule::Check(in, 0, attrs)};
          },
          Kernels::kCpu};
}

}  // namespace mco
