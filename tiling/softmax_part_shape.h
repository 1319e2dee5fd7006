// Shape rules of a softmax whose logits come in parts: slices of a head, or the shares of several devices.
#pragma once

#include "cross_entropy_tiling.h"
#include "softmax_options.h"

namespace mco {

inline std::vector<AttrSpec> PartAttrs() {
  std::vector<AttrSpec> attrs = LossAttrs();
  attrs.push_back({"temperature", AttrType::kFloat});
  attrs.push_back({"start", AttrType::kInt});
  attrs.push_back({"vocabulary", AttrType::kInt});
  return attrs;
}

inline SoftmaxOptions PartOptions(const Attrs& attrs) {
  SoftmaxOptions options = LossOptions(attrs);
  options.temperature = attrs.Float("temperature");
  options.start = attrs.Int("start");
  options.vocabulary = attrs.Int("vocabulary");
  return options;
}

inline Shape PartTokenShape(const Shape& logits, const Shape& labels, const Attrs& attrs) {
  const SoftmaxOptions options = PartOptions(attrs);
  const Shape tokens = TokenShape("logits", logits, labels, options);
  if (options.FindsEntropy() && (options.smoothing > 0 || options.softcap > 0)) {
    throw ShapeError("a temperature goes with neither label_smoothing nor softcap");
  }
  const int64_t width = LastAxis(logits);
  if (options.start < 0 || options.start + width > options.Vocabulary(width)) {
    RefuseShape("logits", logits,
                "to lie in a vocabulary of " + Text(options.vocabulary) + ", from entry " +
                    std::to_string(options.start) + " on");
  }
  return tokens;
}

// The rows of `part` are those of PartRow. A token that does not count gets numbers that join to a loss of 0
// or NaN, so that softmax_join needs no labels.
inline Schema SoftmaxPartSchema() {
  return {"softmax_part",
          {{"logits", AnyFloat()}, {"labels", AnyIndex()}},
          PartAttrs(),
          {{"part", Only("float32")}},
          [](const Shapes& in, const Attrs& attrs) {
            Shape part = PartTokenShape(in[0], in[1], attrs);
            if (HasRank(part)) part.insert(part.begin(), kPartRows);
            return Shapes(1, part);
          },
          Kernels::kCpuAndAscendC};
}

// `parts` are all parts of the vocabulary, one after another. Without `with_entropy`, that output is 0.
inline Schema SoftmaxJoinSchema() {
  return {"softmax_join",
          {{"parts", Only("float32")}},
          {{"label_smoothing", AttrType::kFloat}, {"with_entropy", AttrType::kBool}},
          {{"loss", Only("float32")},
           {"entropy", Only("float32")},
           {"peak", Only("float32")},
           {"total", Only("float32")}},
          [](const Shapes& in, const Attrs&) {
            const Shape& parts = in[0];
            RequireRows("parts", parts);
            if (parts[0] == 0 || (parts[0] > 0 && parts[0] % kPartRows != 0)) {
              RefuseShape("parts", parts, Text(kPartRows) + " rows for each part");
            }
            return Shapes(4, HasRank(parts) ? Shape(parts.begin() + 1, parts.end()) : parts);
          },
          Kernels::kCpuAndAscendC};
}

// `entropy`, `peak` and `total` are softmax_join's. Without a temperature, the entropy has no gradient.
inline Schema SoftmaxPartGradSchema() {
  return {"softmax_part_grad",
          {{"dloss", Only("float32")},
           {"dentropy", Only("float32")},
           {"logits", AnyFloat()},
           {"labels", AnyIndex()},
           {"entropy", Only("float32")},
           {"peak", Only("float32")},
           {"total", Only("float32")}},
          PartAttrs(),
          {{"dlogits", Like("logits")}},
          [](const Shapes& in, const Attrs& attrs) {
            const Shape tokens = PartTokenShape(in[2], in[3], attrs);
            RequireShape("dloss", in[0], tokens, "like labels");
            RequireShape("dentropy", in[1], tokens, "like labels");
            RequireShape("entropy", in[4], tokens, "like labels");
            RequireShape("peak", in[5], tokens, "like labels");
            RequireShape("total", in[6], tokens, "like labels");
            return Shapes{in[2]};
          },
          Kernels::kCpuAndAscendC};
}

}  // namespace mco
