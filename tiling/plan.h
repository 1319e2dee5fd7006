// What every tiling plan starts from and ends in, and the arithmetic that plans share.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "layout.h"
#include "schema.h"

namespace mco {

// Choices that `ms-custom-ops profile` can force on a plan. 0 leaves a choice to the plan.
struct Tuning {
  uint32_t buffers = 0;  // in each queue
  uint32_t tile = 0;     // most elements of one tensor in a tile
  uint32_t cores = 0;
};

struct Platform {
  Platform(uint32_t vector_cores, int64_t ub, int64_t l2) : cores(vector_cores), ub_bytes(ub), l2_bytes(l2) {}

  uint32_t cores;  // vector cores; each pair shares a cube core
  int64_t ub_bytes;
  int64_t l2_bytes;
  Tuning tuning;
};

struct PlanBase {
  uint32_t cores = 1;                                    // to launch
  int64_t workspace_bytes = 0;                           // of the kernel's own
  bool syncs_cores = false;                              // the kernel calls SyncAll
  std::vector<std::pair<const char*, int64_t>> summary;  // for `profile` to print
};

// `Tiling` is the plain struct, in a *_tiling.h, that the kernel receives.
template <class Tiling>
struct Plan : PlanBase {
  Tiling tiling = Tiling();
};

// Takes inputs that passed the operator's schema.
template <class Tiling>
using Planner = Plan<Tiling> (*)(const Shapes&, const DTypes&, const Attrs&, const Platform&);

inline int64_t DivideUp(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
inline int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }
inline int64_t RoundDown(int64_t value, int64_t unit) { return value / unit * unit; }

inline int64_t Clamp(int64_t value, int64_t least, int64_t most) {
  return std::max(least, std::min(value, most));
}

// Whether no smaller piece cuts `length` into as few pieces.
inline bool IsEvenCut(int64_t length, int64_t piece) {
  return DivideUp(length, DivideUp(length, piece)) == piece;
}

// The smallest odd number of repeats that holds `elements`. Float planes of this size, laid end to end,
// start in alternate halves of UB's banks, so an instruction can read two neighbours in one cycle.
inline int64_t PlaneFor(int64_t elements) { return (DivideUp(elements, kRepeatFloats) | 1) * kRepeatFloats; }

inline uint32_t BuffersFor(const Platform& platform) {
  return platform.tuning.buffers ? platform.tuning.buffers : 2;
}

// The cores worth starting for a kernel that moves `bytes`. Each further core delays all the others, so
// the best number grows as the square root of the work.
inline uint32_t CoresFor(const Platform& platform, int64_t bytes) {
  const double kBytesPerStart = 12288;  // what a core moves during that delay
  if (platform.tuning.cores) return platform.tuning.cores;
  return static_cast<uint32_t>(Clamp(std::llround(std::sqrt(bytes / kBytesPerStart)), 1, platform.cores));
}

// How many bytes may enter L2 before results begin to be written back to memory.
inline int64_t UsableL2(const Platform& platform) { return platform.l2_bytes / 3 * 2; }

// Data that is read once is kept out of L2 when it would push the results out.
inline bool BypassesL2(const Platform& platform, int64_t bytes) { return bytes > UsableL2(platform); }

inline void RequireFitsUb(const Platform& platform, int64_t tile, int64_t ub_bytes) {
  if (ub_bytes <= platform.ub_bytes) return;
  throw std::invalid_argument("a tile of " + Text(tile) + " elements with " + Text(BuffersFor(platform)) +
                              " buffer(s) per queue needs " + Text(ub_bytes) +
                              " bytes of UB, but a core has " + Text(platform.ub_bytes));
}

// The forced tile, if it fits, or else the largest multiple of `unit` that does.
// `ub_bytes(tile)` is the kernel's need, and grows with the tile.
template <class UbBytes>
int64_t LargestTile(const Platform& platform, int64_t unit, UbBytes ub_bytes) {
  int64_t tile = std::max(unit, RoundDown(platform.tuning.tile, unit));
  RequireFitsUb(platform, tile, ub_bytes(tile));
  if (platform.tuning.tile) return tile;
  for (int64_t step = unit << 16; step >= unit; step /= 2) {
    if (ub_bytes(tile + step) <= platform.ub_bytes) tile += step;
  }
  return tile;
}

}  // namespace mco
