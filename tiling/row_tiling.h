// What tiling/row_plan.h tells the kernels that reduce along rows. Plain C++11.
#pragma once

#include "layout.h"

namespace mco {

constexpr uint32_t kBlockFloats = kBlockBytes / sizeof(float);
constexpr uint32_t kMostTileRows = kRepeatFloats;  // one value per row then fits in one repeat

// The buffers of a RowQueues. Each holds one tensor's tile.
struct RowBuffers {
  uint32_t inputs;
  uint32_t input_bytes;
  uint32_t outputs;
  uint32_t output_bytes;
};

// [rows, width] is cut into bands of `tile_rows` rows, which are dealt to the cores in turn.
// A band is one tile. A row that is too wide for that is a band of its own, cut into chunks.
struct RowTiling {
  int64_t rows;
  int64_t width;
  int64_t bands;
  int64_t chunks;  // in a band
  uint32_t tile_rows;
  uint32_t tile_columns;  // whole repeats
  uint32_t plane;         // floats that hold a tile
  uint32_t lanes;         // floats that hold one value for each row of a tile
  uint32_t bypass_l2;
  RowBuffers buffers;
};

}  // namespace mco
