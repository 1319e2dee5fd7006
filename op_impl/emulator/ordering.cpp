#include "op_impl/emulator/ordering.h"

#include "op_impl/emulator/trace.h"

namespace mco::emulator {

// Queues may take IDs 6 and 7, but a kernel may not: 6 is reserved, and the compiler's own flags use 7.
constexpr int kLastEventId = 5;

static std::string NameOf(Route route) { return Join(NameOf(route.from), "_", NameOf(route.to)); }

Stamp Ordering::Begin(const Instruction& instruction) {
  const Pipe pipe = instruction.pipe;
  // The scalar pipe issues everything, so what it has waited for is over for the others too.
  for (int other = kVector; other < kPipeCount; ++other) {
    clocks_[pipe][other] = std::max(clocks_[pipe][other], clocks_[kScalar][other]);
  }
  fenced_ = std::max(fenced_, clocks_[kScalar][kVector]);
  // The compiler puts barriers between dependent vector instructions. Copies get none.
  if (pipe != kMte2 && pipe != kMte3) clocks_[pipe][pipe] = issued_[pipe];

  const uint32_t number = ++issued_[pipe];
  auto& calls = calls_[pipe];
  if (calls.empty() || calls.back().second.site.line != instruction.site.line ||
      calls.back().second.name != instruction.name) {
    calls.push_back({number, {instruction.name, instruction.site}});
  }
  return {pipe, number};
}

Clock Ordering::Signal(Pipe from) const {
  Clock signal = clocks_[from];
  signal[from] = issued_[from];
  return signal;
}

void Ordering::Await(Pipe to, const Clock& signal) {
  for (int pipe = 0; pipe < kPipeCount; ++pipe) clocks_[to][pipe] = std::max(clocks_[to][pipe], signal[pipe]);
  if (to == kVector) fenced_ = std::max(fenced_, signal[kVector]);
}

void Ordering::BarrierAll() { clocks_.fill(issued_); }

void Ordering::Raise(Route route, int id, Site site, bool of_queue) {
  std::optional<Flag>& flag = IdsOf(route)[id].flag;
  if (flag && (flag->of_queue || of_queue)) {
    Alarm(site, Rule::kEventId, "a queue and the kernel both use flag ", NameOf(route), " ", id,
          ", here and at ", flag->site, "; get the ID from FetchEventID, or from AllocEventID to keep it");
    // Waived: the queue's wait takes place at once, which leaves the ID to the other.
    if (!flag->of_queue) return Await(route.to, Signal(route.from));
    Await(route.to, flag->signal);
    flag.reset();
  }
  if (flag) Fail(site, Rule::kFlag, "flag ", NameOf(route), " ", id, " is still set from ", flag->site);
  flag = {Signal(route.from), site, of_queue};
}

void Ordering::SetFlag(Route route, int id, Site site) {
  RequireRange(site, "the event ID", id, 0, kLastEventId);
  Raise(route, id, site, false);
  NoteChore(Chore::kFlag, site);
}

void Ordering::WaitFlag(Route route, int id, Site site) {
  RequireRange(site, "the event ID", id, 0, kLastEventId);
  std::optional<Flag>& flag = IdsOf(route)[id].flag;
  if (!flag || flag->of_queue) {
    Fail(site, Rule::kFlag, "no SetFlag has set flag ", NameOf(route), " ", id, ", so the core would hang");
  }
  Await(route.to, flag->signal);
  flag.reset();
}

void Ordering::RequireNoFlagsLeft() {
  for (const auto& from : ids_) {
    for (const EventIds& ids : from) {
      for (const EventId& id : ids) {
        if (!id.flag || id.flag->of_queue) continue;
        Fail(id.flag->site, Rule::kFlag, "this flag is never waited for, which can hang a later kernel");
      }
    }
  }
}

int Ordering::LowestFree(Route route) {
  const EventIds& ids = IdsOf(route);
  return std::find_if(ids.begin(), ids.end(), [](const EventId& id) { return !id.held; }) - ids.begin();
}

int Ordering::FetchEvent(Route route, Site site) {
  const int id = LowestFree(route);
  if (id > kLastEventId) {
    Alarm(site, Rule::kEventId, "event IDs 0 to 5 of ", NameOf(route),
          " are taken, and 6 and 7 are reserved; ",
          "each freed or enqueued queue buffer holds one, as does each AllocEventID");
  }
  return std::min<int>(id, kLastEventId);
}

int Ordering::HoldEvent(Route route, Site site) {
  const int id = FetchEvent(route, site);
  IdsOf(route)[id].held = true;
  return id;
}

void Ordering::ReleaseEvent(Route route, int id, Site site) {
  RequireRange(site, "the event ID", id, 0, kLastEventId);
  EventId& event = IdsOf(route)[id];
  if (!event.held || (event.flag && event.flag->of_queue)) {
    return Alarm(site, Rule::kEventId, "ID ", id, " of ", NameOf(route), " is not from AllocEventID");
  }
  event.held = false;
}

int Ordering::Send(Route route, Site site) {
  size_t id = LowestFree(route);
  if (id == IdsOf(route).size()) {
    --id;
    Alarm(site, Rule::kEventId, "the queue needs an event ID of ", NameOf(route), ", and all 8 are taken");
  }
  Raise(route, id, site, true);
  IdsOf(route)[id].held = true;
  return id;
}

void Ordering::Receive(Route route, int id) {
  EventId& event = IdsOf(route)[id];
  event.held = false;
  if (!event.flag || !event.flag->of_queue) return;
  Await(route.to, event.flag->signal);
  event.flag.reset();
}

void Ordering::ResetEvents() {
  for (auto& from : ids_) {
    for (int to = 0; to < kPipeCount; ++to) {
      for (EventId& id : from[to]) {
        id.held = false;
        if (!id.flag || !id.flag->of_queue) continue;
        Await(static_cast<Pipe>(to), id.flag->signal);
        id.flag.reset();
      }
    }
  }
}

const Ordering::Call& Ordering::CallOf(Stamp stamp) const {
  auto call = calls_[stamp.pipe].rbegin();
  while (call->first > stamp.number) ++call;
  return call->second;
}

void Ordering::FailUnordered(Stamp earlier, const Instruction& now, const char* memory) const {
  const Call& call = CallOf(earlier);
  const std::string remedy = earlier.pipe == now.pipe ? Join("PipeBarrier<PIPE_", NameOf(now.pipe), ">")
                                                      : "a queue or flag " + NameOf({earlier.pipe, now.pipe});
  Fail(now.site, Rule::kSync, now.name, " may start before ", call.name, " at ", call.site,
       " is done with the same bytes of ", memory, "; it needs ", remedy);
}

void Ordering::FailWithoutBarrier(uint32_t earlier, const Instruction& now) const {
  const Call& call = CallOf({kVector, earlier});
  Alarm(now.site, Rule::kBarrier, now.name, " depends on ", call.name, " at ", call.site,
        ", which automatic synchronisation may not see; put a PipeBarrier<PIPE_V> between them");
}

}  // namespace mco::emulator
