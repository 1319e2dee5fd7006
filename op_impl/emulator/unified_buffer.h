// One core's Unified Buffer: its bytes, the buffers cut from it, and who last touched what.
#pragma once

#include <memory>
#include <vector>

#include "op_impl/emulator/ordering.h"

namespace mco::emulator {

class UnifiedBuffer {
 public:
  enum class State { kFree, kHeld, kQueued };

  struct Buffer {
    int64_t begin;
    int64_t end;
    bool in_queue;  // else a TBuf, which is held for good
    State state;
    uint32_t loan;       // counts AllocTensor calls, so that an old tensor is recognised
    Site site;           // of the last change of state
    int event;           // the ID of the flag that its next user waits for, or -1
    Stamp written = {};  // last, in a trace
    bool spare = false;  // above the others, where later ones may go
  };

  explicit UnifiedBuffer(int64_t capacity);
  ~UnifiedBuffer();

  int32_t Reserve(int64_t bytes, bool in_queue, Site site);
  void ReleaseAll();

  // A buffer where the kernel wants it, outside any TPipe.
  LocalAddress Place(int64_t begin, int64_t bytes, Site site);

  // The address of a byte, with its buffer's current loan.
  LocalAddress Locate(int64_t byte) const;

  // For a call that uses the UB above all buffers.
  void RequireSpare(int64_t bytes, const char* user, Site site) const;
  LocalOperand PlaceSpare(int64_t most_bytes, const char* user, Site site);

  Buffer& buffer(int32_t index) { return buffers_[index]; }
  int64_t peak_bytes() const { return peak_bytes_; }

  // Marks bytes as undefined.
  void Forget(int64_t begin, int64_t end);

  void CheckPlace(const LocalOperand& operand, const Instruction& instruction) const;
  void CheckOrder(const LocalOperand& operand, const Instruction& instruction, Ordering& ordering) const;
  void WaitAsScalar(const LocalOperand& operand, Stamp stamp, Ordering& ordering);
  void NoteAccess(const LocalOperand& operand, Stamp stamp);
  void RequireDefined(const LocalOperand& operand, const Instruction& instruction) const;
  void RequireNoLeaks() const;

  uint8_t* data(int64_t byte) { return storage_->data.data() + byte; }

  // One flag per byte, set where the byte depends on memory that nothing wrote. Arithmetic on such
  // bytes is allowed, since padding is full of them; storing them or branching on them is not.
  uint8_t* undefined(int64_t byte) { return storage_->undefined.data() + byte; }

 private:
  struct BlockHistory {
    Stamp written;
    Clock read;
    uint32_t hidden_write;  // the last vector instructions with a hidden operand here
    uint32_t hidden_read;
  };
  struct Storage {
    std::vector<uint8_t> data;
    std::vector<uint8_t> undefined;
    std::vector<BlockHistory> history;
  };

  int64_t Top() const;
  void Extend(int64_t end, int64_t limit, int64_t bytes, Site site);

  static std::vector<std::unique_ptr<Storage>>& Spares();

  std::unique_ptr<Storage> storage_;
  std::vector<Buffer> buffers_;
  int64_t capacity_;
  int64_t peak_bytes_ = 0;
};

}  // namespace mco::emulator
