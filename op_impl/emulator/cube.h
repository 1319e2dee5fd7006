// The cube unit behind a Matmul object. Its work is on the kCube pipe of the vector core that asks for it.
#pragma once

#include <optional>

#include "kernel_tiling/kernel_tiling.h"
#include "op_impl/emulator/core.h"

namespace mco::emulator {

class Cube {
 public:
  using Reader = float (*)(const uint8_t*);

  Cube(int64_t element_bytes, Reader read) : element_bytes_(element_bytes), read_(read) {}

  void Register(const TCubeTiling& tiling, bool allows_long_rows, bool copies_in_steps, Site site);
  void SetShape(int64_t m, int64_t n, int64_t k, Site site);
  void SetA(GlobalAddress a) { a_ = a; }
  void SetB(GlobalAddress b) { b_ = b; }

  // C = A B^T, one instruction for each base block. The scalar pipe waits for the last.
  void Multiply(GlobalAddress c, Site site);

  void End() { a_ = b_ = std::nullopt; }

 private:
  void RequireRegistered(Site site) const;
  void RequireOperandsFit(const TCubeTiling& tiling, Site site) const;
  Staging StagingOf(int64_t m, int64_t n) const;
  void RequireEarlierResultRead(GlobalAddress c, Site site);
  void Compute(const GlobalOperand& a, const GlobalOperand& b, const GlobalOperand& c) const;

  int64_t element_bytes_;
  Reader read_;
  std::optional<TCubeTiling> tiling_;
  bool copies_in_steps_ = false;  // else one base block at a time
  int64_t m_ = 0, n_ = 0, k_ = 0;
  std::optional<GlobalAddress> a_, b_;
  std::map<uint64_t, uint32_t> results_;  // by address: how many copies had been issued when it was written
};

}  // namespace mco::emulator
