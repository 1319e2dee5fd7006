// Tiling of the kernels that reduce along rows.
#pragma once

#include "plan.h"
#include "row_tiling.h"

namespace mco {
namespace row_plan {

// What a kernel moves for each element, and keeps in UB.
struct Needs {
  int64_t inputs;
  int64_t input_size;  // bytes of an element
  int64_t outputs;
  int64_t output_size;
  int64_t planes;          // float32 tiles
  int64_t column_vectors;  // floats for each column of a tile
  int64_t row_vectors;     // floats for each row of a tile
  int64_t least_plane;
  int64_t other_floats;
};

// Each tensor has a buffer, and each queue one to spare, or as many as `profile` asks for.
// Each freed buffer holds an event ID, and of the six that a kernel may use, one stays for its own flags.
inline RowBuffers Buffers(const Needs& needs, int64_t tile, const Platform& platform) {
  const int64_t spare = BuffersFor(platform) - 1, most = 5;
  return {static_cast<uint32_t>(std::min(needs.inputs + spare, most)),
          static_cast<uint32_t>(tile * needs.input_size),
          static_cast<uint32_t>(std::min(needs.outputs + spare, most)),
          static_cast<uint32_t>(tile * needs.output_size)};
}

inline int64_t Plane(const Needs& needs, int64_t tile) { return PlaneFor(std::max(tile, needs.least_plane)); }

inline int64_t UbBytes(const Needs& needs, int64_t rows, int64_t columns, const Platform& platform) {
  const RowBuffers one = Buffers(needs, 1, platform);
  const int64_t floats = needs.planes * Plane(needs, rows * columns) + needs.column_vectors * columns +
                         needs.row_vectors * RoundUp(rows, kBlockFloats) + needs.other_floats;
  return floats * 4 + rows * columns * (one.inputs * one.input_bytes + one.outputs * one.output_bytes);
}

// One instruction has to cover a tile.
constexpr int64_t kLargestTile = kMostRepeats * kRepeatFloats;

// The longest piece of a row that fits. It depends on neither the rows nor the cores, and so nor do results.
inline int64_t Widest(const Needs& needs, const Platform& platform) {
  const auto ub_bytes = [&](int64_t columns) { return UbBytes(needs, 1, columns, platform); };
  return Clamp(LargestTile(platform, kRepeatFloats, ub_bytes), kRepeatFloats, kLargestTile);
}

inline int64_t TrafficOf(const Shape& x, const Needs& needs) {
  return ElementCount(x) * (needs.inputs * needs.input_size + needs.outputs * needs.output_size);
}

// 16-bit rows take longer on the vector pipe than in memory. With few rows, no core gets one more than
// needed.
inline int64_t CoresForRows(const Shape& x, const Needs& needs, const Platform& platform) {
  const int64_t kBytesPerPlane = 3;  // that a core could move while it works on one element
  const int64_t work = std::max(TrafficOf(x, needs), ElementCount(x) * needs.planes * kBytesPerPlane);
  const int64_t cores = CoresFor(platform, work), each = RowCount(x) / cores;
  if (platform.tuning.cores || each == 0) return cores;
  return std::min<int64_t>(DivideUp(RowCount(x), each), platform.cores);
}

// Fills in the plan but for the operator's own fields.
template <class Tiling>
Plan<Tiling> Make(const Shape& x, const Needs& needs, const Platform& platform,
                  int64_t tallest = kMostTileRows) {
  Plan<Tiling> plan;
  RowTiling& t = plan.tiling.cut;
  t.rows = RowCount(x);
  t.width = x.back();

  const int64_t width = std::max<int64_t>(t.width, 1);
  const int64_t columns = RoundUp(DivideUp(width, DivideUp(width, Widest(needs, platform))), kRepeatFloats);
  t.chunks = DivideUp(t.width, columns);

  const int64_t largest = platform.tuning.tile ? Clamp(platform.tuning.tile, 1, kLargestTile) : kLargestTile;
  int64_t most_rows = t.chunks > 1 ? 1 : Clamp(largest / columns, 1, tallest);
  while (most_rows > 1 && UbBytes(needs, most_rows, columns, platform) > platform.ub_bytes) --most_rows;
  // As few rounds of the cores as the tile allows, and then bands no taller than those rounds need.
  const int64_t cores = CoresForRows(x, needs, platform), rows = std::max<int64_t>(t.rows, 1);
  const int64_t tile_rows = DivideUp(rows, RoundUp(DivideUp(rows, most_rows), cores));

  t.bands = DivideUp(t.rows, tile_rows);
  t.tile_rows = static_cast<uint32_t>(tile_rows);
  t.tile_columns = static_cast<uint32_t>(columns);
  t.plane = static_cast<uint32_t>(Plane(needs, tile_rows * columns));
  t.lanes = static_cast<uint32_t>(RoundUp(tile_rows, kBlockFloats));
  t.bypass_l2 = t.chunks == 1 && BypassesL2(platform, TrafficOf(x, needs));  // chunks are read again
  t.buffers = Buffers(needs, tile_rows * columns, platform);

  plan.cores = static_cast<uint32_t>(Clamp(t.bands, 1, cores));
  plan.summary = {
      {"buffers", BuffersFor(platform)}, {"tile", tile_rows * columns}, {"tile_rows", tile_rows},
      {"tiles", t.bands * t.chunks},     {"chunks", t.chunks},          {"bypass_l2", t.bypass_l2}};
  return plan;
}

}  // namespace row_plan
}  // namespace mco
