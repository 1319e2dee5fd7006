// Picks the quickest of the ways to cut a streaming kernel into tiles, and the cores to go with it.
//
// Large tiles spread the fixed cost of instructions; small ones shorten the pipeline's fill and drain.
// More cores share the work, but each delays the start of all. The estimate is a closed-form
// sketch of the timing model (docs/pipelines.md), with its constants.
#pragma once

#include "lead_tiling.h"
#include "plan.h"

namespace mco {

// What one tile asks of a core.
struct TileCost {
  int64_t elements;
  double instructions;   // on the vector pipe
  double repeat_cycles;  // of all of them
  double read_bytes;
  double written_bytes;
  double row_bytes;  // unbroken in global memory
  // A group of tiles may share data, which a core reads with the first of them that it takes.
  double first_bytes;
  int64_t group;
};

class TileSearch {
 public:
  // The bytes are those of the whole kernel. With `leads`, the kernel follows Lead.
  TileSearch(const Platform& platform, int64_t read_bytes, int64_t written_bytes, bool leads = false)
      : platform_(platform), leads_(leads) {
    const double kChipRead = 16, kChipMixed = 24.5;  // bytes per cycle and core
    const double read = static_cast<double>(read_bytes), all = read + static_cast<double>(written_bytes);
    const double through_memory = std::max(read, all - static_cast<double>(UsableL2(platform)));
    chip_cycles_ = std::max(through_memory / kChipRead, all / kChipMixed) / platform.cores;
    read_only_loss_ =
        through_memory / kChipRead < all / kChipMixed ? (1 / kChipRead - 1 / kChipMixed) / platform.cores : 0;
    saturating_cores_ = read / kCoreRead / chip_cycles_;
  }

  // True if this cut is the best so far.
  bool Offer(int64_t tiles, const TileCost& tile) {
    // A forced tile size is met first, to within a fifth.
    const int64_t fill = std::min<int64_t>(tile.elements, platform_.tuning.tile * 4 / 5);
    if (fill < fill_) return false;
    const int64_t forced = platform_.tuning.cores;
    bool is_best = false;
    for (int64_t cores = std::min<int64_t>(tiles, forced ? forced : platform_.cores); cores > 0;
         cores -= 1 + cores / 32) {
      // Cores are left idle only for a clear gain.
      const double cycles = Cycles(cores, tiles, tile) * (cores == platform_.cores ? 1 : 1.015);
      if (fill > fill_ || cycles < cycles_) {
        is_best = true;
        fill_ = fill;
        cycles_ = cycles;
        cores_ = static_cast<uint32_t>(cores);
      }
      // From here on, dropping a core adds more work to the others than it saves in starting.
      if (forced || static_cast<double>(tiles / cores - 1) * Pace(tile) > cycles_) break;
    }
    return is_best;
  }

  uint32_t cores() const { return cores_; }

  // How far the first core gets ahead of the average one, beyond the tiles left over that it takes.
  uint32_t Lead(int64_t tiles, const TileCost& tile) const {
    const int64_t share = tiles / cores_;
    if (share < kLeastToLead) return 0;
    const double kSlowing = 0.9;  // of the first core, as the others come to share memory
    const double lead =
        std::min(kSlowing * kCoreStart * cores_ / 2 / Pace(tile), static_cast<double>(share - 1));
    // Those left over stand in for a lead of less than one tile.
    return lead < 1 && tiles % cores_ != 0 ? 0 : static_cast<uint32_t>(kLeadUnit * lead);
  }

 private:
  static constexpr int kCoreStart = 81, kInstructionStart = 22, kLatencies = 356;  // cycles
  // Cycles that each core adds to all as they queue for code and tiling: before the first load, and during
  // it.
  static constexpr int kFetchBefore = 170, kFetchDuring = 100;
  static constexpr int kCoreRead = 32, kCoreWrite = 64;  // bytes per cycle
  static constexpr int kLeastToLead = 3;  // tiles on a core; with fewer, one more or less outweighs the lead
  // Two costs that the model leaves out, so that no plan counts on their being free: an allowance for a
  // tile's own arithmetic, and the 8% that the vendor measured for rows of 128 bytes.
  static constexpr int kTileStart = 50, kBytesPerRow = 11;

  static double Compute(const TileCost& tile) {
    return kTileStart + kInstructionStart * tile.instructions + tile.repeat_cycles;
  }

  // Cycles from tile to tile on a core that has memory to itself.
  static double Pace(const TileCost& tile) {
    const double kSustainedRead = 30;  // bytes per cycle: a little less, so that enough cores are started
    return std::max(Compute(tile), tile.read_bytes / kSustainedRead);
  }

  // How long after the first core's start the last one is done with its tiles, at `pace` cycles each.
  // The first cores take the tiles that are left over.
  double Latest(int64_t cores, int64_t tiles, double pace) const {
    const int64_t left_over = tiles % cores;
    const double last = static_cast<double>(kCoreStart * (cores - 1));
    const double busiest = left_over ? static_cast<double>(kCoreStart * (left_over - 1)) + pace : 0;
    const double evenly = static_cast<double>(tiles / cores) * pace + std::max(last, busiest);
    if (!leads_ || tiles / cores <= kLeastToLead) return evenly;
    // With a lead all end together, to within a tile.
    return std::min(evenly,
                    (static_cast<double>(tiles) / static_cast<double>(cores) + 0.5) * pace + last / 2);
  }

  double Cycles(int64_t cores, int64_t tiles, const TileCost& tile) const {
    const double count = static_cast<double>(cores), crowding = std::max(1.0, count / saturating_cores_);
    const double first_load = tile.first_bytes / kCoreRead * crowding;
    const double fetching = kFetchBefore * count + std::max(0.0, kFetchDuring * count - first_load);
    const double by_cores = first_load + Latest(cores, tiles, Pace(tile)) - Pace(tile);

    // Memory is not kept full while the first cores start, nor while the last ones finish.
    const double streaming = chip_cycles_ * (1 + kBytesPerRow / tile.row_bytes);
    const double ragged_ends =
        Latest(cores, tiles, streaming * count / static_cast<double>(tiles)) - streaming;
    // Nothing is written during the first loads, which is a loss if reads and writes share the limit.
    const double unmixed = tile.first_bytes * count * read_only_loss_;
    // Where cores split groups, some read the shared data once more than others.
    const bool splits_groups = tile.group > 1 && tiles % (cores * tile.group) != 0;
    const double reread = splits_groups ? (tile.first_bytes - tile.read_bytes) / kCoreRead : 0;
    const double by_memory = streaming + ragged_ends / crowding + unmixed + reread;

    return fetching + std::max(by_cores, by_memory) + Compute(tile) + tile.written_bytes / kCoreWrite +
           kLatencies;
  }

  const Platform& platform_;
  bool leads_;
  double chip_cycles_;       // to move all the bytes
  double saturating_cores_;  // that keep memory busy
  double read_only_loss_;    // cycles for each byte
  int64_t fill_ = -1;
  double cycles_ = 0;
  uint32_t cores_ = 1;
};

}  // namespace mco
