// The tensors of one launch, and which core wrote which of their bytes.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "op_impl/emulator/ordering.h"

namespace mco::emulator {

struct Tensor {
  // An input is never written, and all of an output is. kInPlace starts with values, and may be written.
  enum Role { kInput, kOutput, kWorkspace, kInPlace };

  const char* name;
  Role role;
  void* data;  // may be null in a trace
  int64_t bytes;
  int32_t float_bytes = 0;  // of an element, if it is known to be a floating-point number
  // If the kernel is given `data` itself, to read through a bare pointer: the room on each side of it.
  int64_t guard_bytes = 0;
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

  // From what a kernel holds to a made-up address, and back.
  uint64_t AddressFor(const void* pointer) const;
  void* PointerTo(uint64_t address) const;

  // For an address that has passed Check. Null where a trace has no data.
  uint8_t* data(uint64_t address) const;

  // How many of these bytes the tensor has. A copy's tail may reach beyond it.
  int64_t BytesInside(uint64_t address, int64_t bytes) const {
    return std::clamp<int64_t>(tensors_[TensorAt(address)].bytes - OffsetAt(address), 0, bytes);
  }

  // Sets a flag for each of these bytes that holds no value yet.
  void MarkUnwritten(uint64_t address, int64_t bytes, uint8_t* flags) const;

  // Writes a core's data cache back: the line with this address, or all.
  void Flush(uint32_t core, std::optional<uint64_t> address);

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
    Sharing sharing = Sharing::kNone;
    bool by_several = false;  // cores, which shared these bytes
    bool over_own = false;    // it hides a plain store of the same core
  };
  using Writes = std::map<int64_t, Write>;  // by first byte, disjoint

  // Of a kInPlace tensor. Reads are sorted only once another core comes to write.
  struct Reads {
    std::deque<std::pair<int64_t, Write>> recent;
    Writes by_others;
  };

  // A line of the data cache that the scalar unit has stored to.
  struct Line {
    Visitor writer;
    Site site;
    bool dirty;
  };

  static void Overwrite(Writes& writes, int64_t begin, const Write& write);
  void CheckPlace(const GlobalOperand& operand, const Instruction& instruction) const;
  void CheckCache(size_t index, int64_t begin, const Write& access, Access kind,
                  const Instruction& instruction);
  void CheckInPlace(size_t index, int64_t begin, const Write& access, Access kind, const char* name);

  std::vector<Tensor> tensors_;
  std::vector<Writes> writes_;
  std::vector<Reads> reads_;
  std::map<uint64_t, Line> lines_;  // by address
};

}  // namespace mco::emulator
