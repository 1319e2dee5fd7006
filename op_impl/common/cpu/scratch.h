// Working memory for a kernel.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <new>

namespace mco {

constexpr int64_t kCacheLineFloats = 16;

inline int64_t WholeCacheLines(int64_t floats) {
  return (floats + kCacheLineFloats - 1) / kCacheLineFloats * kCacheLineFloats;
}

// Uninitialised floats that start on a cache line. A large amount asks for huge pages, which fault in faster.
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : alignment_{count * sizeof(float) < 4 * kHugePage ? kCacheLineFloats * sizeof(float) : kHugePage},
        data_(static_cast<float*>(operator new(count * sizeof(float), alignment_))) {
    if (alignment_ == std::align_val_t{kHugePage}) madvise(data_, count * sizeof(float), MADV_HUGEPAGE);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, alignment_); }

  float* data() const { return data_; }

 private:
  static constexpr size_t kHugePage = 2 << 20;
  std::align_val_t alignment_;
  float* data_;
};

}  // namespace mco
