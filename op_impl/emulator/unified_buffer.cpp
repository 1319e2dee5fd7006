#include "op_impl/emulator/unified_buffer.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "op_impl/emulator/soc.h"
#include "op_impl/emulator/trace.h"

namespace mco::emulator {
namespace {

constexpr size_t kMostBuffers = 64;

std::mutex spares_mutex;

template <class Visit>
void ForEachBlock(const LocalOperand& operand, Visit visit) {
  operand.ForEachRun([&](int64_t first, int64_t bytes) {
    for (int64_t block = first / kBlockBytes; block * kBlockBytes < first + bytes; ++block) visit(block);
  });
}

}  // namespace

// Storage is handed from core to core, since allocating it would take longer than a small kernel.
std::vector<std::unique_ptr<UnifiedBuffer::Storage>>& UnifiedBuffer::Spares() {
  static std::vector<std::unique_ptr<Storage>> spares;
  return spares;
}

UnifiedBuffer::UnifiedBuffer(int64_t capacity) : capacity_(capacity) {
  const std::lock_guard lock(spares_mutex);
  if (Spares().empty()) Spares().push_back(std::make_unique<Storage>());
  storage_ = std::move(Spares().back());
  Spares().pop_back();
  storage_->data.resize(capacity + kUbKeptBack);
  storage_->undefined.resize(capacity + kUbKeptBack);
  storage_->history.clear();
}

UnifiedBuffer::~UnifiedBuffer() {
  const std::lock_guard lock(spares_mutex);
  Spares().push_back(std::move(storage_));
}

int64_t UnifiedBuffer::Top() const {
  int64_t top = 0;
  for (const Buffer& buffer : buffers_) top = std::max(top, buffer.spare ? 0 : buffer.end);
  return top;
}

void UnifiedBuffer::Extend(int64_t end, int64_t limit, int64_t bytes, Site site) {
  if (end > limit) {
    Alarm(site, Rule::kUbOverflow, "a buffer of ", bytes, " bytes brings the total to ", end, ", but UB has ",
          limit);
  }
  end = std::min(end, capacity_ + kUbKeptBack);
  if (end <= peak_bytes_) return;
  Forget(std::exchange(peak_bytes_, end), end);
  storage_->history.resize((end + kBlockBytes - 1) / kBlockBytes);
}

int32_t UnifiedBuffer::Reserve(int64_t bytes, bool in_queue, Site site) {
  NoteChore(Chore::kBuffer, site);
  RequireRange(site, "the buffer's size", bytes, 1, UINT32_MAX);
  if (buffers_.size() == kMostBuffers)
    Fail(site, Rule::kQueue, "a core has at most ", kMostBuffers, " buffers");
  const int64_t begin = Top(), end = begin + (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  Extend(end, capacity_, bytes, site);
  Forget(begin, end);
  buffers_.push_back({begin, end, in_queue, in_queue ? State::kFree : State::kHeld, 0, site, -1});
  return static_cast<int32_t>(buffers_.size() - 1);
}

LocalAddress UnifiedBuffer::Place(int64_t begin, int64_t bytes, Site site) {
  if (begin % kBlockBytes != 0) {
    Fail(site, Rule::kAlignment, "this tensor starts at byte ", begin,
         " of UB, which is not a multiple of 32");
  }
  const int64_t end = begin + bytes;
  Extend(end, capacity_ + kUbKeptBack, bytes, site);
  const auto same = [&](const Buffer& buffer) {
    return buffer.begin == begin && buffer.end == end && !buffer.in_queue;
  };
  const size_t index = std::find_if(buffers_.begin(), buffers_.end(), same) - buffers_.begin();
  if (index == buffers_.size()) buffers_.push_back({begin, end, false, State::kHeld, 0, site, -1});
  return {begin, static_cast<int32_t>(index), 0};
}

LocalAddress UnifiedBuffer::Locate(int64_t byte) const {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers_[i].spare && buffers_[i].begin <= byte && byte < buffers_[i].end)
      return {byte, static_cast<int32_t>(i), buffers_[i].loan};
  }
  return {};
}

void UnifiedBuffer::RequireSpare(int64_t bytes, const char* user, Site site) const {
  if (Top() + bytes <= capacity_) return;
  Alarm(site, Rule::kUbOverflow, user, " needs ", bytes, " bytes of UB above all buffers, which leave ",
        capacity_ - Top());
}

LocalOperand UnifiedBuffer::PlaceSpare(int64_t most_bytes, const char* user, Site site) {
  RequireSpare(kBlockBytes, user, site);
  const int64_t bytes = std::clamp<int64_t>(capacity_ - Top(), kBlockBytes, most_bytes);
  const LocalAddress start = Place(Top(), bytes, site);
  buffers_[start.buffer].spare = true;
  return {kWrite, start, bytes};
}

void UnifiedBuffer::ReleaseAll() {
  RequireNoLeaks();
  buffers_.clear();
}

void UnifiedBuffer::Forget(int64_t begin, int64_t end) {
  end = std::min(end, peak_bytes_);
  if (begin < end) std::memset(undefined(begin), 1, end - begin);
}

void UnifiedBuffer::CheckPlace(const LocalOperand& operand, const Instruction& instruction) const {
  const Site site = instruction.site;
  const char* name = instruction.name;
  if (static_cast<size_t>(operand.start.buffer) >= buffers_.size()) {
    Fail(site, Rule::kBounds, name, " uses a tensor that has no buffer");
  }
  const Buffer& buffer = buffers_[operand.start.buffer];
  if (buffer.state != State::kHeld || buffer.loan != operand.start.loan) {
    Alarm(site, Rule::kQueue, name, " uses a tensor after ",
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
  if (operand.End() > peak_bytes_) Fail(site, Rule::kBounds, name, " reaches beyond the end of UB");
}

void UnifiedBuffer::CheckOrder(const LocalOperand& operand, const Instruction& instruction,
                               Ordering& ordering) const {
  ForEachBlock(operand, [&](int64_t block) {
    const BlockHistory& history = storage_->history[block];
    ordering.OrderInUb(history.written, instruction);
    if (instruction.pipe == kVector) {
      uint32_t unseen =
          operand.hidden && history.written.pipe == kVector ? history.written.number : history.hidden_write;
      if (operand.access == kWrite)
        unseen = std::max(unseen, operand.hidden ? history.read[kVector] : history.hidden_read);
      ordering.RequireBarrier(unseen, instruction);
    }
    if (operand.access == kRead) return;
    for (int pipe = 0; pipe < kPipeCount; ++pipe) {
      ordering.OrderInUb({static_cast<Pipe>(pipe), history.read[pipe]}, instruction);
    }
  });
}

// A trace keeps no history of blocks. For the compiler's flags, the scalar pipe waits for a buffer's last
// writer.
void UnifiedBuffer::WaitAsScalar(const LocalOperand& operand, Stamp stamp, Ordering& ordering) {
  Stamp& written = buffers_[operand.start.buffer].written;
  if (stamp.pipe != kScalar) {
    if (operand.access == kWrite) written = stamp;
  } else if (written.number > ordering.clock(kScalar)[written.pipe]) {
    ordering.Await(kScalar, ordering.Signal(written.pipe));
  }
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
      Alarm(instruction.site, Rule::kUninitialised, instruction.name, " reads byte ",
            static_cast<const uint8_t*>(found) - flags - buffers_[operand.start.buffer].begin,
            " of a buffer, which depends on memory that nothing wrote");
    }
  });
}

void UnifiedBuffer::RequireNoLeaks() const {
  for (const Buffer& buffer : buffers_) {
    if (!buffer.in_queue || buffer.state == State::kFree) continue;
    Alarm(buffer.site, Rule::kLeak, "this tensor is never ",
          buffer.state == State::kHeld ? "freed; give it to its queue's FreeTensor after its last use"
                                       : "dequeued");
  }
}

}  // namespace mco::emulator
