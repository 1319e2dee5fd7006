// The tensors of one launch, and which core wrote which of their bytes.
#pragma once

#include <map>
#include <vector>

#include "op_impl/emulator/ordering.h"

namespace mco::emulator {

struct Tensor {
  enum Role { kInput, kOutput, kWorkspace };

  const char* name;
  Role role;
  void* data;  // may be null in a trace
  int64_t bytes;
};

// Kernels get made-up addresses, far apart, so that an overrun never lands in another tensor.
class GlobalMemory {
 public:
  // Who makes an access. `phase` counts the SyncAll calls before it.
  struct Visitor {
    uint32_t core;
    uint32_t phase;
    Stamp stamp;
  };

  explicit GlobalMemory(std::vector<Tensor> tensors);

  static uint64_t AddressOf(size_t tensor) { return (2 * tensor + 3) << (kSpaceBits - 1); }
  static size_t TensorAt(uint64_t address) { return (address >> kSpaceBits) - 1; }
  static int64_t OffsetAt(uint64_t address) { return address - AddressOf(TensorAt(address)); }

  const std::vector<Tensor>& tensors() const { return tensors_; }

  // For an address that has passed Check. Null where a trace has no data.
  uint8_t* data(uint64_t address) const;

  void Check(const GlobalOperand& operand, const Instruction& instruction, const Visitor& visitor,
             const Ordering& ordering);

  // Describes the first bytes of an output that nothing wrote. Empty if there are none.
  std::string FindUnwritten() const;

 private:
  static constexpr int kSpaceBits = 52;

  struct Write {
    int64_t end;
    Visitor visitor;
    Site site;
  };
  using Writes = std::map<int64_t, Write>;  // by first byte, disjoint

  static void Overwrite(Writes& writes, int64_t begin, const Write& write);

  std::vector<Tensor> tensors_;
  std::vector<Writes> writes_;
};

}  // namespace mco::emulator
