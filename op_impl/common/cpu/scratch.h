// Working memory for a kernel.
#pragma once

#include <cstdint>
#include <new>

namespace mco {

constexpr int64_t kCacheLineFloats = 16;

inline int64_t WholeCacheLines(int64_t floats) {
  return (floats + kCacheLineFloats - 1) / kCacheLineFloats * kCacheLineFloats;
}

// Uninitialised floats that start on a cache line.
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : data_(static_cast<float*>(operator new(count * sizeof(float), kAlignment))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, kAlignment); }

  float* data() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLineFloats * sizeof(float)};
  float* data_;
};

}  // namespace mco
