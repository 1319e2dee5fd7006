// What cross_entropy_plan.h tells the kernels. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

// What a part of the vocabulary knows of each token, for z = its logits after the cap or the temperature.
enum PartRow : int64_t {
  kPeakRow,   // max z
  kTotalRow,  // sum exp(z - peak)
  kLabelRow,  // z at the label, or 0 if another part has it
  kExtraRow,  // for smoothing, sum z / V; for the entropy, sum exp(z - peak) (z - peak); or else 0
  kPartRows
};

// Floats in each of the forward kernel's slot vectors: one for each row of a tile, or a block for each of 32
// chunks.
constexpr uint32_t kSlotFloats = 32 * kBlockFloats;

struct CrossEntropyTiling {
  RowTiling cut;
  int64_t ignore_index;
  int64_t start;  // of the logits, in the vocabulary
  int64_t vocabulary;
  uint32_t label_bytes;
  uint32_t with_entropy;
  float smoothing;
  float inverse_vocabulary;
  float softcap;  // or 0
  float inverse_softcap;
  float inverse_temperature;
  float nan;  // a kernel has no library to name one
};

constexpr uint32_t kJoinedTokens = 256;  // in a tile

struct SoftmaxJoinTiling {
  int64_t tokens;
  int64_t parts;
  RowBuffers buffers;
  uint32_t with_entropy;
  float smoothing;
};

}  // namespace mco
