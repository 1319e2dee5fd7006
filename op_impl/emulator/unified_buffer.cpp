#include "op_impl/emulator/unified_buffer.h"

#include <cstring>

namespace mco::emulator {
namespace {

constexpr size_t kMostBuffers = 64;

template <class Visit>
void ForEachBlock(const LocalOperand& operand, Visit visit) {
  operand.ForEachRun([&](int64_t first, int64_t bytes) {
    for (int64_t block = first / kBlockBytes; block * kBlockBytes < first + bytes; ++block) visit(block);
  });
}

}  // namespace

// Storage is handed from core to core, since allocating it would take longer than a small kernel.
std::vector<std::unique_ptr<UnifiedBuffer::Storage>>& UnifiedBuffer::Spares() {
  thread_local std::vector<std::unique_ptr<Storage>> spares;
  return spares;
}

UnifiedBuffer::UnifiedBuffer(int64_t capacity) : capacity_(capacity) {
  if (Spares().empty()) Spares().push_back(std::make_unique<Storage>());
  storage_ = std::move(Spares().back());
  Spares().pop_back();
  storage_->data.resize(capacity);
  storage_->undefined.resize(capacity);
  storage_->history.clear();
}

UnifiedBuffer::~UnifiedBuffer() { Spares().push_back(std::move(storage_)); }

int32_t UnifiedBuffer::Reserve(int64_t bytes, bool in_queue, Site site) {
  RequireRange(site, "the buffer's size", bytes, 1, UINT32_MAX);
  const int64_t begin = buffers_.empty() ? 0 : buffers_.back().end;
  const int64_t end = begin + (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  if (end > capacity_) {
    Fail(site, Rule::kUbOverflow, "a buffer of ", bytes, " bytes brings the total to ", end, ", but UB has ",
         capacity_);
  }
  if (buffers_.size() == kMostBuffers)
    Fail(site, Rule::kQueue, "a core has at most ", kMostBuffers, " buffers");
  peak_bytes_ = std::max(peak_bytes_, end);
  storage_->history.resize(peak_bytes_ / kBlockBytes);
  buffers_.push_back({begin, end, in_queue, in_queue ? State::kFree : State::kHeld, 0, site, -1});
  Forget(buffers_.back());
  return static_cast<int32_t>(buffers_.size() - 1);
}

void UnifiedBuffer::ReleaseAll() {
  RequireNoLeaks();
  buffers_.clear();
}

void UnifiedBuffer::Forget(const Buffer& buffer) {
  std::memset(undefined(buffer.begin), 1, buffer.end - buffer.begin);
}

void UnifiedBuffer::CheckPlace(const LocalOperand& operand, const Instruction& instruction) const {
  const Site site = instruction.site;
  const char* name = instruction.name;
  if (static_cast<size_t>(operand.start.buffer) >= buffers_.size()) {
    Fail(site, Rule::kBounds, name, " uses a tensor that has no buffer");
  }
  const Buffer& buffer = buffers_[operand.start.buffer];
  if (buffer.state != State::kHeld || buffer.loan != operand.start.loan) {
    Fail(site, Rule::kQueue, name, " uses a tensor after ",
         buffer.state == State::kQueued && buffer.loan == operand.start.loan ? "EnQue" : "FreeTensor");
  }
  if (operand.start.byte % operand.alignment != 0) {
    Fail(site, Rule::kAlignment, name, " has an operand at byte ", operand.start.byte - buffer.begin,
         " of its buffer, which is not a multiple of ", operand.alignment);
  }
  if (operand.start.byte < buffer.begin || operand.End() > buffer.end) {
    Fail(site, Rule::kBounds, name, operand.access == kWrite ? " writes" : " reads", " up to byte ",
         operand.End() - buffer.begin, " of a buffer of ", buffer.end - buffer.begin);
  }
}

void UnifiedBuffer::CheckOrder(const LocalOperand& operand, const Instruction& instruction,
                               const Ordering& ordering) const {
  ForEachBlock(operand, [&](int64_t block) {
    const BlockHistory& history = storage_->history[block];
    ordering.RequireFinished(history.written, instruction, "UB");
    if (instruction.pipe == kVector) {
      uint32_t unseen =
          operand.hidden && history.written.pipe == kVector ? history.written.number : history.hidden_write;
      if (operand.access == kWrite)
        unseen = std::max(unseen, operand.hidden ? history.read[kVector] : history.hidden_read);
      ordering.RequireBarrier(unseen, instruction);
    }
    if (operand.access == kRead) return;
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      ordering.RequireFinished({static_cast<Pipe>(pipe), history.read[pipe]}, instruction, "UB");
    }
  });
}

void UnifiedBuffer::NoteAccess(const LocalOperand& operand, Stamp stamp) {
  ForEachBlock(operand, [&](int64_t block) {
    BlockHistory& history = storage_->history[block];
    if (operand.access == kWrite) {
      history.written = stamp;
    } else {
      history.read[stamp.pipe] = stamp.number;
    }
    if (operand.hidden)
      (operand.access == kWrite ? history.hidden_write : history.hidden_read) = stamp.number;
  });
}

void UnifiedBuffer::RequireDefined(const LocalOperand& operand, const Instruction& instruction) const {
  const uint8_t* flags = storage_->undefined.data();
  operand.ForEachRun([&](int64_t first, int64_t bytes) {
    if (const void* found = std::memchr(flags + first, 1, bytes)) {
      Fail(instruction.site, Rule::kUninitialised, instruction.name, " reads byte ",
           static_cast<const uint8_t*>(found) - flags - buffers_[operand.start.buffer].begin,
           " of a buffer, which depends on memory that nothing wrote");
    }
  });
}

void UnifiedBuffer::RequireNoLeaks() const {
  for (const Buffer& buffer : buffers_) {
    if (!buffer.in_queue || buffer.state == State::kFree) continue;
    Fail(buffer.site, Rule::kLeak, "this tensor is never ",
         buffer.state == State::kHeld ? "freed" : "dequeued");
  }
}

}  // namespace mco::emulator
