// The tiling key and the structs that a caller hands to a kernel, checked against what the kernel asks for.
#pragma once

#include <set>
#include <vector>

#include "op_impl/emulator/global_memory.h"

namespace mco::emulator {

// Our own operators need none: they have no keys, and
// their plans fill the very struct that the kernel reads.
class HostTiling {
 public:
  HostTiling(uint64_t key, std::vector<Tensor> tensors);
  ~HostTiling();
  HostTiling(const HostTiling&) = delete;

  // Makes it the one that a kernel on this thread asks.
  void Serve();

  static bool KeyIs(uint64_t key);
  static void Read(void* to, int64_t bytes, const void* address, Site site);

  // CANN builds one binary for each key that a kernel names, and cannot launch any other.
  void RequireKnownKey(Site site) const;

 private:
  uint64_t key_;
  std::vector<Tensor> tensors_;
  std::set<uint64_t> named_keys_;
};

template <class Tiling>
Tiling TilingAt(const void* address, Site site = Here()) {
  Tiling tiling;
  HostTiling::Read(&tiling, sizeof(tiling), address, site);
  return tiling;
}

}  // namespace mco::emulator
