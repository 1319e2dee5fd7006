#include "op_impl/emulator/buffer_queue.h"

namespace mco::emulator {

using State = UnifiedBuffer::State;

// Each queue buffer takes one of the eight event IDs between two pipes.
constexpr int kMostBuffersPerPosition = 8;

void BufferQueue::Reserve(int count, int64_t bytes, Site site) {
  Core& core = Core::Current();
  if (pipes_ != core.registers().pipes) *this = BufferQueue(producer_, consumer_, depth_);
  pipes_ = core.registers().pipes;
  if (!buffers_.empty()) Fail(site, Rule::kQueue, "this queue already has its buffers");
  RequireRange(site, "the buffer count", count, 1, UINT8_MAX);
  if ((core.registers().queue_buffers[producer_] += count) > kMostBuffersPerPosition) {
    Fail(site, Rule::kQueue, "a position has at most ", kMostBuffersPerPosition, " queue buffers");
  }
  for (int i = 0; i < count; ++i) buffers_.push_back(core.ub().Reserve(bytes, true, site));
  reserved_at_ = site;
  bytes_ = core.ub().buffer(buffers_[0]).end - core.ub().buffer(buffers_[0]).begin;
}

void BufferQueue::RequireBuffers(Site site) const {
  if (pipes_ != Core::Current().registers().pipes)
    Fail(site, Rule::kQueue, "this queue has no buffers from the current TPipe's InitBuffer");
}

LocalAddress BufferQueue::Alloc(Site site) {
  Core& core = Core::Current();
  RequireBuffers(site);
  for (size_t tried = 0; tried < buffers_.size(); ++tried) {
    const int32_t index = buffers_[next_++ % buffers_.size()];
    UnifiedBuffer::Buffer& buffer = core.ub().buffer(index);
    if (buffer.state != State::kFree) continue;
    ++buffer.loan;
    if (!core.tracing()) core.ub().Forget(buffer.begin, buffer.end);
    return Acquire(index, {consumer_, producer_}, site);
  }
  const UnifiedBuffer::Buffer& oldest = core.ub().buffer(buffers_[next_ % buffers_.size()]);
  Fail(site, Rule::kQueue, "AllocTensor finds no free buffer among the ", buffers_.size(),
       " of the queue from ", reserved_at_, ": the tensor from ", oldest.site,
       oldest.state == State::kHeld ? " needs a FreeTensor first" : " needs a DeQue and a FreeTensor first");
}

void BufferQueue::Enqueue(LocalAddress tensor, Route route, Site site) {
  if (queued_.size() == depth_) Fail(site, Rule::kQueue, "EnQue exceeds the queue's depth of ", depth_);
  Release("EnQue", tensor, State::kQueued, route, site);
  queued_.push_back(tensor.buffer);
  if (route.to == kMte3 && Core::Current().tracing()) ++Core::Current().trace().results;
}

LocalAddress BufferQueue::Dequeue(Route route, Site site) {
  RequireBuffers(site);
  if (queued_.empty()) Fail(site, Rule::kQueue, "DeQue finds the queue empty");
  const int32_t index = queued_.front();
  queued_.erase(queued_.begin());
  return Acquire(index, route, site);
}

bool BufferQueue::HasFree() const {
  return std::any_of(buffers_.begin(), buffers_.end(),
                     [](int32_t index) { return Core::Current().ub().buffer(index).state == State::kFree; });
}

void BufferQueue::Free(LocalAddress tensor, Site site) {
  Release("FreeTensor", tensor, State::kFree, {consumer_, producer_}, site);
}

void BufferQueue::Release(const char* call, LocalAddress tensor, State state, Route route, Site site) {
  Core& core = Core::Current();
  RequireBuffers(site);
  if (std::find(buffers_.begin(), buffers_.end(), tensor.buffer) == buffers_.end()) {
    Fail(site, Rule::kQueue, call, " gets a tensor that is not from this queue");
  }
  UnifiedBuffer::Buffer& buffer = core.ub().buffer(tensor.buffer);
  if (buffer.state != State::kHeld || buffer.loan != tensor.loan) {
    Fail(site, Rule::kQueue, call, " gets a tensor that is already freed or enqueued");
  }
  buffer.state = state;
  buffer.site = site;
  buffer.event = core.ordering().Send(route, site);
  NoteChore(Chore::kQueue, site);
}

LocalAddress BufferQueue::Acquire(int32_t index, Route route, Site site) {
  Core& core = Core::Current();
  UnifiedBuffer::Buffer& buffer = core.ub().buffer(index);
  buffer.state = State::kHeld;
  buffer.site = site;
  if (buffer.event >= 0) core.ordering().Receive(route, buffer.event);
  NoteChore(Chore::kQueue, site);
  return {buffer.begin, index, buffer.loan};
}

}  // namespace mco::emulator
