// What tiling/swiglu_plan.h tells the gated kernels. Plain C++11.
#pragma once

#include "layout.h"
#include "lead_tiling.h"

namespace mco {

// The constants of clamped SwiGLU.
struct Clamping {
  float alpha;
  float limit;  // may be infinite
  float up_offset;
};

// In GELU's tanh form the sigmoid takes kGeluLinear * g + kGeluCubic * g^3. It is flat from g^2 = 400 on.
constexpr float kGeluLinear = 1.59576912f, kGeluCubic = 0.0713548163f, kGeluFlatSquare = 400;

// The output, [rows, width], is cut into tiles, numbered row by row. Each core takes a run of them.
struct SwigluTiling {
  int64_t rows;
  int64_t width;
  int64_t gate_pitch;  // elements between rows of gate, and of up
  int64_t tiles;
  int64_t tiles_across;
  uint32_t tile_rows;
  uint32_t tile_columns;
  // A buffer holds several tensors' tiles, in planes of this many elements. It is an odd number of
  // repeats, which puts neighbouring float planes in different banks. The clamped gradient has its own rule.
  uint32_t plane;
  uint32_t buffers;
  uint32_t interleaved;
  uint32_t bypass_l2;
  uint32_t lead;  // see lead_tiling.h
  Clamping clamping;
};

// Planes in each buffer of the input queue, in the float32 scratch, and in each output buffer.
constexpr uint32_t kSwigluInputs = 2, kSwigluScratch = 3, kSwigluOutputs = 1;
constexpr uint32_t kSwigluGradInputs = 3, kSwigluGradScratch = 5, kSwigluGradOutputs = 2;

}  // namespace mco
