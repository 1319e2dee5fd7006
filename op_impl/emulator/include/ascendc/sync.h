// Flags and barriers.
#pragma once

#include "ascendc/language.h"

enum pipe_t { PIPE_S, PIPE_V, PIPE_MTE2, PIPE_MTE3, PIPE_M, PIPE_ALL };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

inline void pipe_barrier(pipe_t pipe) {
  mco::emulator::Ordering& ordering = mco::emulator::Core::Current().ordering();
  pipe == PIPE_ALL ? ordering.BarrierAll() : ordering.Barrier(mco::emulator::Pipe(pipe));
}

namespace AscendC {

using TEventID = int8_t;

// The high digit is the pipe that sets the flag, and the low one the pipe that waits.
enum class HardEvent : uint8_t {
  S_V = 0x01,
  S_MTE2 = 0x02,
  S_MTE3 = 0x03,
  V_S = 0x10,
  V_V = 0x11,
  V_MTE2 = 0x12,
  V_MTE3 = 0x13,
  MTE2_S = 0x20,
  MTE2_V = 0x21,
  MTE2_MTE3 = 0x23,
  MTE3_S = 0x30,
  MTE3_V = 0x31,
  MTE3_MTE2 = 0x32,
};

constexpr emu::Route RouteOf(HardEvent event) {
  return {emu::Pipe(int(event) >> 4), emu::Pipe(int(event) & 15)};
}

template <HardEvent kEvent>
void SetFlag(int32_t id, emu::Site site = emu::Here()) {
  emu::Core::Current().ordering().SetFlag(RouteOf(kEvent), id, site);
}

template <HardEvent kEvent>
void WaitFlag(int32_t id, emu::Site site = emu::Here()) {
  emu::Core::Current().ordering().WaitFlag(RouteOf(kEvent), id, site);
}

template <pipe_t kPipe>
void PipeBarrier() {
  pipe_barrier(kPipe);
}

template <bool kVectorCoresOnly = true>
void SyncAll(emu::Site site = emu::Here()) {
  emu::Core::Current().SyncAll(site);
}

}  // namespace AscendC
