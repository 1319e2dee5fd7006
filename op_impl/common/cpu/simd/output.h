// Writing a kernel's results: in place, or around the cache.
//
// Stores that bypass the cache save reading each line before it is overwritten, but they are fast only
// as whole, aligned lines, and MindSpore's tensors start 16 bytes into one. So results are staged in the
// first-level cache, and copied out line by line.
#pragma once

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {
namespace {

constexpr int64_t kPieceBytes = 512;       // a good amount to write between Open and Close
constexpr int64_t kMostPieceBytes = 2048;  // the most, when streaming

class Output {
 public:
  explicit Output(bool stream) : stream_(kCanStream && stream) {}
  Output(const Output&) = delete;

  ~Output() {
    if (!stream_) return;
    WriteRest();
    FinishStreaming();
  }

  // Where to write the `count` elements that belong at `to`.
  template <class T>
  MCO_INLINE T* Open(T* to, int64_t count) {
    const int64_t bytes = count * sizeof(T);
    char* const start = reinterpret_cast<char*>(to);
    if (!stream_) {
      for (int64_t i = 0; i < bytes; i += kCacheLine) Prefetch(start + i);
      return to;
    }
    if (start != next_ + held_) {
      WriteRest();
      next_ = start;
    }
    opened_ = bytes;
    return reinterpret_cast<T*>(Piece());
  }

  MCO_INLINE void Close() {
    if (!stream_) return;
    const char *from = Piece() - held_, *end = Piece() + opened_;
    char* to = next_;
    if (const int64_t lead = Least(-reinterpret_cast<uintptr_t>(to) % kCacheLine, end - from)) {
      std::memcpy(to, from, lead);
      to += lead, from += lead;
    }
    for (; from + kCacheLine <= end; from += kCacheLine, to += kCacheLine) WriteLineAroundCache(to, from);
    // Less than a line is left. It moves to just before the next piece.
    char last[kCacheLine];
    std::memcpy(last, end - kCacheLine, kCacheLine);
    std::memcpy(stage_, last, kCacheLine);
    next_ = to;
    held_ = end - from;
  }

 private:
  char* Piece() { return stage_ + kCacheLine; }

  void WriteRest() {
    if (held_ > 0) std::memcpy(next_, Piece() - held_, held_);
    held_ = 0;
  }

  alignas(kCacheLine) char stage_[kCacheLine + kMostPieceBytes];
  const bool stream_;
  char* next_ = nullptr;  // where the first held byte belongs
  int64_t held_ = 0;
  int64_t opened_ = 0;
};

// Calls body(offset, count) for pieces of T that cover [0, total).
template <class T, class Body>
MCO_INLINE void ForPieces(int64_t total, Body body) {
  constexpr int64_t kPiece = kPieceBytes / sizeof(T);
  int64_t offset = 0;
  for (; offset + kPiece <= total; offset += kPiece) body(offset, kPiece);
  if (offset < total) body(offset, total - offset);
}

}  // namespace
}  // namespace mco
