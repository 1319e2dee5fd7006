// The cache through which a core's scalar unit reaches global memory.
//
// The vendor's manual gives 32 KiB in lines of 64 bytes, but no policy. Here the least recently used line
// goes.
#pragma once

#include <algorithm>
#include <vector>

#include "op_impl/emulator/trace.h"

namespace mco::timing {

class DataCache {
 public:
  // Whether the address was in the cache, as it is afterwards.
  bool Touch(uint64_t address) {
    const uint64_t line = address / emulator::kScalarCacheLineBytes;
    auto place = std::find(lines_.begin(), lines_.end(), line);
    const bool hit = place != lines_.end();
    if (!hit) {
      if (lines_.size() == kLines) lines_.pop_back();
      place = lines_.insert(lines_.end(), line);
    }
    std::rotate(lines_.begin(), place, place + 1);
    return hit;
  }

 private:
  static constexpr size_t kLines = 32 * 1024 / emulator::kScalarCacheLineBytes;

  std::vector<uint64_t> lines_;  // the most recently used first
};

}  // namespace mco::timing
