// Shape rules of the cross-entropy loss, and the options that the losses share.
#pragma once

#include "schema.h"

namespace mco {

struct LossOptions {
  explicit LossOptions(const Attrs& attrs)
      : ignore_index(attrs.Int("ignore_index")),
        smoothing(attrs.Float("label_smoothing")),
        softcap(attrs.Float("softcap")) {}

  int64_t ignore_index;
  float smoothing;
  float softcap;  // or 0
};

inline std::vector<AttrSpec> LossAttrs() {
  return {
      {"ignore_index", AttrType::kInt}, {"label_smoothing", AttrType::kFloat}, {"softcap", AttrType::kFloat}};
}

// Checks the options, and that there is a label for each row of `rows`. Returns the shape of the tokens.
inline Shape LossShape(const char* name, const Shape& rows, const Shape& labels, const Attrs& attrs) {
  const LossOptions options(attrs);
  if (!(options.smoothing >= 0 && options.smoothing <= 1)) {
    throw ShapeError("label_smoothing is " + std::to_string(options.smoothing) +
                     ", but needs to be from 0 to 1");
  }
  if (!(options.softcap == 0 || (options.softcap >= 1e-30f && options.softcap <= 1e30f))) {
    throw ShapeError("softcap is " + std::to_string(options.softcap) +
                     ", but needs to be from 1e-30 to 1e30");
  }
  RequireRows(name, rows);
  if (!HasRank(rows)) return labels;
  const Shape tokens(rows.begin(), rows.end() - 1);
  RequireShape("labels", labels, tokens, (std::string("like ") + name + " without its last axis").c_str());
  return tokens;
}

// Each token's loss, and its log-sum-exp in two parts, peak + log(total): the largest logit, and the sum of
// exp(logit - peak). One float32 would put the softmax 1e-6 off. Tokens that do not count get 0 and 1.
inline Schema CrossEntropySchema() {
  return {"cross_entropy",
          {{"logits", AnyFloat()}, {"labels", AnyIndex()}},
          LossAttrs(),
          {{"loss", Only("float32")}, {"peak", Only("float32")}, {"total", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            return Shapes(3, LossShape("logits", in[0], in[1], attrs));
          },
          Kernels::kCpuAndAscendC};
}

inline Schema CrossEntropyGradSchema() {
  return {"cross_entropy_grad",
          {{"dloss", Only("float32")},
           {"logits", AnyFloat()},
           {"labels", AnyIndex()},
           {"peak", Only("float32")},
           {"total", Only("float32")}},
          LossAttrs(),
          {{"dlogits", Like("logits")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape tokens = LossShape("logits", in[1], in[2], attrs);
            RequireShape("dloss", in[0], tokens, "like labels");
            RequireShape("peak", in[3], tokens, "like labels");
            RequireShape("total", in[4], tokens, "like labels");
            return Shapes{in[1]};
          },
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
