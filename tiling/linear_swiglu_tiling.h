// What tiling/linear_swiglu_plan.h tells the kernel. Plain C++11.
#pragma once

#include "row_tiling.h"

namespace mco {

// y, [rows, features], is cut into tiles, each of which the cube can accumulate in one piece.
// Tiles are numbered down the columns of one group of rows, then of the next, and dealt to the cubes in turn.
// So the cubes read the same weights at the same time, and a group's x stays in L2.
struct LinearSwigluTiling {
  int64_t rows;
  int64_t hidden;
  int64_t features;
  int64_t tiles;
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t group;  // tiles down
  uint32_t tile_rows;
  uint32_t tile_columns;
  uint32_t pitch;       // floats between rows of a tile in the workspace
  uint32_t slice_rows;  // of a tile, that a vector core takes at a time
  uint32_t plane;       // floats that hold a slice
  uint32_t cubes;
  uint32_t gate_bias;
  uint32_t up_bias;
  RowBuffers buffers;
};

}  // namespace mco
