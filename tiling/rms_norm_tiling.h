// What rms_norm_plan.h tells the RMSNorm kernels. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

struct NormConstants {
  float eps;
  float offset;  // added to the weight
  float width;   // a kernel cannot convert an integer to a float
  float inverse_width;
  float least_peak;     // a power of two near sqrt(eps)
  uint32_t chunked;     // a row is measured in several pieces
  uint32_t head_sized;  // it is one piece, of 128 or 256 channels
};

struct RmsNormTiling {
  RowTiling cut;
  NormConstants norm;
  uint32_t strip;      // columns of dweight that a core adds up at a time
  uint32_t long_rows;  // the gradient takes each row's factors as scalars
};

constexpr uint32_t kBankFloats = 2 * kRepeatFloats;  // one block in each of UB's bank groups
constexpr uint32_t kLargeTile = 8192;                // the fewest elements that gain from MultiplyHeads
constexpr uint32_t kLongRow = 1024;                  // the least width of long_rows

// Rows of a tile: as many as one instruction repeats, in whole blocks of values.
constexpr uint32_t kRmsNormTileRows = kMostRepeats / kBlockFloats * kBlockFloats;

constexpr uint32_t kRmsNormPlanes = 2, kRmsNormGradPlanes = 3;  // work and x, then dy

// Values per row that a gradient kernel keeps in the workspace between its two passes over wide rows.
constexpr uint32_t kRmsNormSaved = 3;

// Bands whose shares of dweight a core adds up in UB, before it adds their sum to the workspace.
constexpr int64_t kRmsNormRun = 32;

}  // namespace mco
