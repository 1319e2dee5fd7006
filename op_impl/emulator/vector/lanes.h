// From a call's mask, repeats and strides to the bytes that it touches.
#pragma once

#include "ascendc/lanes.h"

namespace mco::emulator {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t WholeBlocks(int64_t bytes) { return DivideUp(bytes, kBlockBytes) * kBlockBytes; }
constexpr int64_t PerRepeat(DType dtype) { return kRepeatBytes * 8 / BitsOf(dtype); }

// The elements that an instruction works on. A row is a repeat, or all the elements of a call by count.
struct Lanes {
  static Lanes Row(int64_t count, int64_t per_repeat) { return {per_repeat, count, 1}; }

  // Consults and updates the core's mask register, as the chip does.
  static Lanes Of(const Extent& extent, int64_t per_repeat, Site site, int64_t most_repeats = UINT8_MAX);

  int64_t Width(int64_t row) const { return row + 1 == rows ? width - short_by : width; }
  int64_t Repeats() const { return rows * DivideUp(width, per_repeat); }
  bool Has(int64_t lane) const { return !bits || ((*bits)[lane / 64] >> lane % 64 & 1); }
  LocalOperand Operand(const Strided& tensor, Access access) const;

  int64_t per_repeat;
  int64_t width;
  int64_t rows;
  int64_t short_by = 0;                              // of the last row
  std::optional<std::array<uint64_t, 2>> bits = {};  // if a row has gaps
};

struct VectorCall {
  const char* name;
  Site site;
  int64_t cycles_per_repeat = 1;
  bool guessed = false;      // the vendor publishes no cost
  bool accumulates = false;  // a repeat may read, as its last source, what the one before wrote
};

void CheckStrides(const Strided& tensor, Access access, int64_t most_block_stride, int64_t most_repeat_stride,
                  Site site);
void RequireDisjoint(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src);

// A source may coincide with the destination within a repeat, but never holds an earlier repeat's result.
void CheckOverlap(const VectorCall& call, const LocalOperand& dst, const LocalOperand& src, bool is_last);

// Bytes of UB with their flags, which UnifiedBuffer::undefined explains.
struct Bytes {
  static Bytes At(int64_t byte);

  Bytes operator+(int64_t offset) const { return {data + offset, flags + offset}; }
  bool Undefined(int64_t count) const { return std::memchr(flags, 1, count) != nullptr; }
  void Assign(const void* value, int64_t count, bool undefined = false) const;
  void Assign(Bytes from, int64_t count) const;

  uint8_t* data;
  uint8_t* flags;
};

// Up to kLongestRun elements that follow one another in every operand.
struct Run {
  int64_t index;  // of the first, were the repeats whole and end to end
  int64_t count;
  Bytes dst;
  Bytes sources[3];
};

constexpr int64_t kLongestRun = 512;

// An instruction whose lanes do not mix.
class Elementwise {
 public:
  Elementwise(const VectorCall& call, const Lanes& lanes, std::optional<Strided> dst,
              std::vector<Strided> sources);

  // Checks the strides against the limits of the arithmetic instructions.
  void CheckUsualStrides() const;

  // Issues the instruction, which touches `others` too, and has `work` carry it out. False if there is none
  // to do.
  bool ForEachRun(const std::function<void(const Run&)>& work,
                  std::initializer_list<LocalOperand> others = {}) const;

  // Marks each result that has an undefined source.
  void PassOnFlags(const Run& run) const;

 private:
  VectorCall call_;
  Lanes lanes_;
  std::optional<Strided> dst_;
  std::vector<Strided> sources_;
};

}  // namespace mco::emulator
