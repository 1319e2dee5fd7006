#include "op_impl/common/cpu/stream.h"

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {

// Unlike the kernels it stages nothing: the caller has aligned every buffer to a cache line.
template <>
void StreamRange<kIsa>(const StreamArgs& args, int64_t begin, int64_t end) {
  constexpr int64_t kVectors = kCacheLine / sizeof(Vec);
  const StreamArgs local = args;
  for (int64_t i = begin; i < end; i += kVectors * kLanes) {
    Vec line[kVectors] = {};
    for (int in = 0; in < local.reads; ++in) {
      Prefetch(local.in[in] + i);
      for (int v = 0; v < kVectors; ++v) line[v] += Load(local.in[in] + i + v * kLanes, Whole{});
    }
    for (int out = 0; out < local.writes; ++out) {
      char* to = reinterpret_cast<char*>(local.out[out] + i);
      if (local.stream) {
        WriteLineAroundCache(to, reinterpret_cast<const char*>(line));
      } else {
        Prefetch(to);
        std::memcpy(to, line, kCacheLine);
      }
    }
  }
  FinishStreaming();
}

}  // namespace mco
