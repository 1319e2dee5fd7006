// Splits a kernel's work between threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "op_impl/common/cpu/settings.h"

namespace mco {

// Runs task(0) .. task(count - 1) on the calling thread and up to threads - 1 others.
// Threads claim tasks one at a time, so the call never waits for a thread that has not started.
void RunTasks(int64_t count, int threads, const std::function<void(int64_t)>& task);

constexpr int64_t kTaskBytes = 256 << 10;       // of memory traffic
constexpr int64_t kBytesPerThread = 512 << 10;  // less is done before a sleeping thread wakes

// Outputs of a launch that moves this much would leave the cache before anyone reads them,
// so they are written around it.
constexpr int64_t kStreamingBytes = 16 << 20;

// A step for flat work: ranges then start on whole vectors and whole pages.
constexpr int64_t kPageElements = 2048;

// Calls body(isa, begin, end) over ranges that cover [0, items), each starting at a multiple of `step`.
// The ranges do not depend on the thread count.
template <class Body>
void ParallelRanges(int64_t items, int64_t item_bytes, int64_t step, Body body) {
  const Settings settings = CurrentSettings();
  if (items == 0) return;
  const int64_t size = std::max<int64_t>(kTaskBytes / std::max<int64_t>(item_bytes * step, 1), 1) * step;
  const int64_t threads = std::clamp<int64_t>(items * item_bytes / kBytesPerThread, 1, settings.threads);
  WithIsa(settings.isa, [&](auto isa) {
    RunTasks((items + size - 1) / size, static_cast<int>(threads),
             [&](int64_t task) { body(isa, task * size, std::min(items, (task + 1) * size)); });
  });
}

// The threads worth waking for this many multiply-adds.
inline int ThreadsForProducts(int64_t products) {
  constexpr int64_t kProductsPerThread = 1 << 20;
  return static_cast<int>(std::clamp<int64_t>(products / kProductsPerThread, 1, CurrentSettings().threads));
}

// Calls body(isa, task) for each task.
template <class Body>
void ParallelTasks(int64_t count, int threads, Body body) {
  WithIsa(CurrentSettings().isa,
          [&](auto isa) { RunTasks(count, threads, [&](int64_t task) { body(isa, task); }); });
}

}  // namespace mco
