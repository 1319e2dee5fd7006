// TPipe, TQue and TBuf.
#pragma once

#include "ascendc/sync.h"
#include "ascendc/tensor.h"
#include "op_impl/emulator/buffer_queue.h"

namespace AscendC {

enum class TPosition { GM, VECIN, VECOUT, VECCALC };
using QuePosition = TPosition;

// VECIN orders MTE2 against V, and VECOUT orders V against MTE3. Neither covers any other pipe.
template <TPosition kPosition, int32_t kDepth>
class TQue {
  static_assert(kPosition != TPosition::VECCALC, "use a TBuf for VECCALC");

 public:
  template <class T>
  LocalTensor<T> AllocTensor(emu::Site site = emu::Here()) {
    return LocalTensor<T>(queue_.Alloc(site));
  }

  template <class T>
  bool EnQue(const LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
    queue_.Enqueue(tensor.emulated(), site);
    return true;
  }

  template <class T>
  LocalTensor<T> DeQue(emu::Site site = emu::Here()) {
    return LocalTensor<T>(queue_.Dequeue(site));
  }

  template <class T>
  void FreeTensor(LocalTensor<T>& tensor, emu::Site site = emu::Here()) {
    queue_.Free(tensor.emulated(), site);
  }

 private:
  friend class TPipe;
  static constexpr bool kIn = kPosition == TPosition::VECIN;
  emu::BufferQueue queue_{kIn ? emu::kMte2 : emu::kVector, kIn ? emu::kVector : emu::kMte3, kDepth};
};

template <TPosition kPosition = TPosition::VECCALC>
class TBuf {
 public:
  template <class T>
  LocalTensor<T> Get() {
    return LocalTensor<T>(address_);
  }

 private:
  friend class TPipe;
  emu::LocalAddress address_;
};

class TPipe {
 public:
  TPipe(emu::Site site = emu::Here()) {
    if (core_.registers().pipe_exists) emu::Fail(site, emu::Rule::kQueue, "a core has one TPipe");
    core_.registers().pipe_exists = true;
    current_ = this;
  }

  ~TPipe() {
    core_.registers().pipe_exists = false;
    current_ = outer_;
  }

  TPipe(const TPipe&) = delete;

  template <TPosition kPosition, int32_t kDepth>
  bool InitBuffer(TQue<kPosition, kDepth>& queue, uint8_t count, uint32_t bytes,
                  emu::Site site = emu::Here()) {
    queue.queue_.Reserve(count, bytes, site);
    return true;
  }

  template <TPosition kPosition>
  bool InitBuffer(TBuf<kPosition>& buffer, uint32_t bytes, emu::Site site = emu::Here()) {
    const int32_t index = core_.ub().Reserve(bytes, false, site);
    buffer.address_ = {core_.ub().buffer(index).begin, index, 0};
    return true;
  }

  // Gives up every buffer. It waits only for the last users of queue buffers.
  void Reset() {
    core_.ub().ReleaseAll();
    core_.ordering().ResetEvents();
    core_.registers().queue_buffers.clear();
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
  TPipe* outer_ = current_;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::Current(); }
