// Which reads find their data in L2, and which results have to go on to memory.
#pragma once

#include <deque>
#include <vector>

#include "op_impl/emulator/trace.h"

namespace mco::timing {

class L2Cache {
 public:
  struct Outcome {
    double hits;           // as a share of the transfer
    int64_t written_back;  // bytes of earlier results that it pushed out
  };

  // A line stays until `capacity` bytes of others have come in, but a result is written back after
  // `result_share` of that. Bit i of `resident` says that tensor i starts out in the cache.
  L2Cache(int64_t capacity, double result_share, uint64_t resident);

  Outcome Touch(const emulator::GlobalOperand& transfer);

  // Whether the kernel has brought in more than fits.
  bool overflows() const { return fills_ > capacity_; }

 private:
  // The value of fills_ when it was last used, and last written; 0 for never.
  struct Line {
    uint32_t used_at = 0;
    uint32_t written_at = 0;
  };

  struct Written {
    uint32_t at;  // the value of fills_
    int64_t lines;
  };

  int64_t capacity_;    // in lines
  int64_t result_age_;  // at which it is written back
  uint64_t resident_;
  uint32_t fills_ = 0;
  std::vector<std::vector<Line>> lines_;  // by tensor
  std::deque<Written> results_;           // that are only in the cache, oldest first
};

}  // namespace mco::timing
