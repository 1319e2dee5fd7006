// What an API call tells the emulator: the pipe it runs on and the memory it touches.
// The checks and the timing model see nothing else, so a new call needs no change to either.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "op_impl/emulator/fault.h"

namespace mco::emulator {

constexpr uint32_t kBlockBytes = 32;
constexpr uint32_t kRepeatBytes = 256;

enum Pipe : uint8_t { kScalar, kVector, kMte2, kMte3, kCube, kPipeCount };

inline const char* NameOf(Pipe pipe) { return std::array{"S", "V", "MTE2", "MTE3", "M"}[pipe]; }

// For each pipe, how many of its instructions are known to have finished.
using Clock = std::array<uint32_t, kPipeCount>;

// Where a LocalTensor points, and which loan of which buffer it came from.
struct LocalAddress {
  int64_t byte = 0;
  int32_t buffer = -1;
  uint32_t loan = 0;
};

enum Access : bool { kRead, kWrite };

// `rows` rows of UB, `pitch` bytes apart. A row is a vector repeat or a copy's block.
struct LocalOperand {
  Access access;
  LocalAddress start;
  int64_t row_bytes;
  int64_t rows = 1;
  int64_t pitch = 0;
  int64_t block_pitch = kBlockBytes;  // between the 32-byte blocks of a row
  int64_t alignment = kBlockBytes;
  bool hidden = false;   // from the compiler, which may then leave out a barrier between vector instructions
  int64_t short_by = 0;  // bytes that the last row lacks

  int64_t BytesOfRow(int64_t row) const { return row + 1 == rows ? row_bytes - short_by : row_bytes; }

  int64_t ByteAt(int64_t row, int64_t offset) const {
    return start.byte + row * pitch + offset / kBlockBytes * block_pitch + offset % kBlockBytes;
  }

  int64_t End() const {
    const auto end_of = [&](int64_t row) {
      return ByteAt(
                 row,
                 (block_pitch == 0 ? std::min<int64_t>(BytesOfRow(row), kBlockBytes) : BytesOfRow(row)) - 1) +
             1;
    };
    return short_by && rows > 1 ? std::max(end_of(rows - 2), end_of(rows - 1)) : end_of(rows - 1);
  }

  // Calls visit(first byte, byte count) for each unbroken stretch.
  template <class Visit>
  void ForEachRun(Visit visit) const {
    const int64_t run = block_pitch == kBlockBytes ? row_bytes : kBlockBytes;
    for (int64_t row = 0; row < (pitch == 0 ? 1 : rows); ++row) {
      const int64_t bytes = BytesOfRow(row);
      for (int64_t at = 0; at < bytes; at += run) visit(ByteAt(row, at), std::min(run, bytes - at));
    }
  }
};

// Where a GlobalTensor points.
struct GlobalAddress {
  uint64_t byte = 0;
  bool bypass_l2 = false;
  uint8_t float_bytes = 0;  // of an element, if it is a floating-point number
};

// Stores of one kind but the first, from several cores to the same bytes, do not race.
enum class Sharing : uint8_t { kNone, kAtomic, kZeros };

// `rows` rows of global memory, `pitch` bytes apart.
struct GlobalOperand {
  Access access;
  GlobalAddress start;
  int64_t row_bytes;
  int64_t rows = 1;
  int64_t pitch = 0;
  Sharing sharing = Sharing::kNone;
};

struct Instruction {
  const char* name;
  Site site;
  Pipe pipe;
  int64_t cycles;  // of arithmetic at the vendor's peak rate; 0 for a copy
  std::vector<LocalOperand> local;
  std::initializer_list<GlobalOperand> global = {};
  bool guessed = false;  // the vendor publishes no rate, so `cycles` is an estimate
};

}  // namespace mco::emulator
