// TPipe, TQue and TBuf.
#pragma once

#include <utility>

#include "ascendc/scalar.h"
#include "ascendc/sync.h"
#include "ascendc/tensor.h"
#include "op_impl/emulator/buffer_queue.h"

namespace AscendC {

// Its settings save the scalar unit some work, and change no result.
struct TQueConfig {
  bool nd2nz = false;
  bool nz2nd = false;
  bool scmBlockGroup = false;
  uint32_t bufferLen = 0;
  uint32_t bufferNumber = 0;
  uint32_t consumerSize = 0;
  TPosition consumer[8] = {};
  bool enableStaticEvtId = false;
  bool enableLoopQueue = false;
};

constexpr emu::Route RouteOf(TPosition from, TPosition to) {
  return {from == TPosition::GM || from == TPosition::VECIN ? emu::kMte2 : emu::kVector,
          to == TPosition::GM || to == TPosition::VECOUT ? emu::kMte3 : emu::kVector};
}

// A queue orders the pipe that fills its buffers against the one that drains them, and covers no other pipe.
template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kOptions = 0>
class TQueBind {
  static_assert(kDepth > 0, "a queue of depth 0 is not emulated");

 public:
  template <class T>
  LocalTensor<T> AllocTensor(emu::Site site = emu::Here()) {
    return {queue_.Alloc(site), queue_.buffer_bytes()};
  }

  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
    return EnQue<kFrom, kTo>(tensor, site);
  }

  template <class T = uint8_t>
  LocalTensor<T> DeQue(emu::Site site = emu::Here()) {
    return DeQue<kFrom, kTo, T>(site);
  }

  // For one step of a buffer's way, such as from GM to VECIN.
  template <TPosition kStart, TPosition kEnd, class T>
  bool EnQue(const LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
    queue_.Enqueue(tensor.emulated(), RouteOf(kStart, kEnd), site);
    return true;
  }

  template <TPosition kStart, TPosition kEnd, class T>
  LocalTensor<T> DeQue(emu::Site site = emu::Here()) {
    return {queue_.Dequeue(RouteOf(kStart, kEnd), site), queue_.buffer_bytes()};
  }

  template <class T>
  void FreeTensor(LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
    queue_.Free(tensor.emulated(), site);
  }

  int32_t GetTensorCountInQue() const { return queue_.queued(); }
  bool HasTensorInQue() const { return queue_.queued() > 0; }
  bool VacantInQue() const { return queue_.queued() < kDepth; }
  bool HasIdleBuffer() const { return queue_.HasFree(); }

 private:
  friend class TPipe;
  emu::BufferQueue queue_{RouteOf(kFrom, kTo).from, RouteOf(kFrom, kTo).to, kDepth};
};

template <TPosition kPosition, int32_t kDepth, auto kOptions = 0>
class TQue : public TQueBind<kPosition, kPosition, kDepth, kOptions> {};

template <TPosition kPosition = TPosition::VECCALC>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get() const {
    return whole_.ReinterpretCast<T>();
  }

  template <class T>
  LocalTensor<T> Get(uint32_t count) const {
    return GetWithOffset<T>(count, 0);
  }

  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t count, uint32_t byte) const {
    return {whole_[byte].emulated(), emu::BytesOf(emu::kDTypeOf<T>, count)};
  }

  // A TBuf is held for good, so these order nothing.
  template <class T>
  LocalTensor<T> AllocTensor() const {
    return Get<T>();
  }

  template <class T>
  void FreeTensor(const LocalTensor<T>&) const {}

 private:
  friend class TPipe;
  LocalTensor<uint8_t> whole_;
};

class TPipe {
 public:
  TPipe(emu::Site site = emu::Here()) {
    if (core_.registers().pipe_exists) emu::Fail(site, emu::Rule::kQueue, "a core has one TPipe at a time");
    Reset();
    core_.registers().pipe_exists = true;
    current_ = this;
  }

  ~TPipe() { Destroy(); }

  TPipe(const TPipe&) = delete;

  template <TPosition kFrom, TPosition kTo, int32_t kDepth, auto kOptions>
  bool InitBuffer(TQueBind<kFrom, kTo, kDepth, kOptions>& queue, uint8_t count, uint32_t bytes,
                  emu::Site site = emu::Here()) {
    queue.queue_.Reserve(count, bytes, site);
    return true;
  }

  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, uint32_t bytes, emu::Site site = emu::Here()) {
    const int32_t index = core_.ub().Reserve(bytes, false, site);
    buffer.whole_ = {{core_.ub().buffer(index).begin, index, 0}, AlignUp(bytes, ONE_BLK_SIZE)};
    return true;
  }

  // Gives up every buffer. It waits only for the last users of queue buffers.
  void Reset() {
    core_.ub().ReleaseAll();
    core_.ordering().ResetEvents();
    core_.registers().queue_buffers.clear();
    core_.registers().ResetMask();
    ++core_.registers().pipes;
  }

  // Waits for all pipes, and makes room for another TPipe.
  void Destroy() {
    if (std::exchange(destroyed_, true)) return;
    core_.ordering().BarrierAll();
    core_.registers().pipe_exists = false;
    current_ = nullptr;
  }

  // An ID to set and wait for at once.
  TEventID FetchEventID(HardEvent event, emu::Site site = emu::Here()) {
    return core_.ordering().FetchEvent(RouteOf(event), site);
  }

  template <HardEvent kEvent>
  TEventID FetchEventID(emu::Site site = emu::Here()) {
    return FetchEventID(kEvent, site);
  }

  template <HardEvent kEvent>
  TEventID AllocEventID(emu::Site site = emu::Here()) {
    return core_.ordering().HoldEvent(RouteOf(kEvent), site);
  }

  template <HardEvent kEvent>
  void ReleaseEventID(TEventID id, emu::Site site = emu::Here()) {
    core_.ordering().ReleaseEvent(RouteOf(kEvent), id, site);
  }

  static TPipe* Current() { return current_; }

 private:
  static inline thread_local TPipe* current_ = nullptr;

  emu::Core& core_ = emu::Core::Current();
  bool destroyed_ = false;
};

// All the UB above the TPipe's buffers.
template <class T, TPosition = TPosition::VECCALC>
bool PopStackBuffer(LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
  const emu::LocalOperand spare = emu::Core::Current().ub().PlaceSpare(INT32_MAX, "PopStackBuffer", site);
  tensor = {spare.start, spare.row_bytes};
  return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::Current(); }
