// Which reads find their data in L2, and whether results stay there.
#pragma once

#include <vector>

#include "op_impl/emulator/trace.h"

namespace mco::timing {

class L2Cache {
 public:
  // Bit i of `resident` says that tensor i starts out in the cache. All else starts in memory.
  L2Cache(const emulator::Trace& trace, int64_t capacity, uint64_t resident);

  // Whether the kernel brings in more than fits. Like a least-recently-used cache under a repeated
  // sweep, it then keeps none of the results, and each has to be written back to memory.
  bool overflows() const { return overflows_; }

  // Returns the share of the transfer that was in the cache.
  double Touch(const emulator::GlobalOperand& transfer);

 private:
  template <class Visit>
  void ForEachLine(const emulator::GlobalOperand& transfer, Visit visit);

  int64_t capacity_;  // in lines
  uint64_t resident_;
  bool overflows_ = false;
  uint32_t fills_ = 0;
  // By tensor and line: the value of fills_ at its last use, or 0 if it was never cached.
  std::vector<std::vector<uint32_t>> used_at_;
};

}  // namespace mco::timing
