// What the losses and log_probs do to a row of logits, whichever operator's attributes say so.
#pragma once

#include "schema.h"

namespace mco {

struct SoftmaxOptions {
  bool FindsEntropy() const { return temperature > 0; }
  int64_t Vocabulary(int64_t width) const { return vocabulary > 0 ? vocabulary : width; }

  int64_t ignore_index;
  float smoothing;
  float softcap;       // or 0
  float temperature;   // of log_probs, which has the entropy, and neither smoothing nor a cap; or 0
  int64_t start;       // where the row lies in the vocabulary
  int64_t vocabulary;  // or 0, if the row is all of it
};

inline std::vector<AttrSpec> LossAttrs() {
  return {
      {"ignore_index", AttrType::kInt}, {"label_smoothing", AttrType::kFloat}, {"softcap", AttrType::kFloat}};
}

inline SoftmaxOptions LossOptions(const Attrs& attrs) {
  return {attrs.Int("ignore_index"), attrs.Float("label_smoothing"), attrs.Float("softcap"), 0, 0, 0};
}

inline void RequireScale(const char* name, float value) {
  if (value >= 1e-30f && value <= 1e30f) return;
  throw ShapeError(name + (" is " + std::to_string(value)) + ", but needs to be from 1e-30 to 1e30");
}

// Checks the options, and that there is a label for each row of `rows`. Returns the shape of the tokens.
inline Shape TokenShape(const char* name, const Shape& rows, const Shape& labels,
                        const SoftmaxOptions& options) {
  if (!(options.smoothing >= 0 && options.smoothing <= 1)) {
    throw ShapeError("label_smoothing is " + std::to_string(options.smoothing) +
                     ", but needs to be from 0 to 1");
  }
  if (options.softcap != 0) RequireScale("softcap", options.softcap);
  if (options.temperature != 0) RequireScale("temperature", options.temperature);
  RequireRows(name, rows);
  if (!HasRank(rows)) return labels;
  const Shape tokens(rows.begin(), rows.end() - 1);
  RequireShape("labels", labels, tokens, (std::string("like ") + name + " without its last axis").c_str());
  return tokens;
}

}  // namespace mco
