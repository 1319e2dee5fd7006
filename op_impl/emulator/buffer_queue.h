// What a TQue does: lends buffers out, and orders the pipe that fills them against the one that drains them.
#pragma once

#include <vector>

#include "op_impl/emulator/core.h"

namespace mco::emulator {

class BufferQueue {
 public:
  BufferQueue(Pipe producer, Pipe consumer, size_t depth)
      : producer_(producer), consumer_(consumer), depth_(depth) {}

  void Reserve(int count, int64_t bytes, Site site);
  LocalAddress Alloc(Site site);
  void Enqueue(LocalAddress tensor, Route route, Site site);
  LocalAddress Dequeue(Route route, Site site);
  void Free(LocalAddress tensor, Site site);

  int64_t buffer_bytes() const { return bytes_; }
  size_t queued() const { return queued_.size(); }
  bool HasFree() const;

 private:
  void RequireBuffers(Site site) const;
  void Release(const char* call, LocalAddress tensor, UnifiedBuffer::State state, Route route, Site site);
  static LocalAddress Acquire(int32_t index, Route route, Site site);

  Pipe producer_;
  Pipe consumer_;
  size_t depth_;
  int pipes_ = -1;  // the core's count when the queue got its buffers
  Site reserved_at_ = {};
  int64_t bytes_ = 0;
  std::vector<int32_t> buffers_;
  size_t next_ = 0;  // buffers are lent in turn
  std::vector<int32_t> queued_;
};

}  // namespace mco::emulator
