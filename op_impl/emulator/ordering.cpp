#include "op_impl/emulator/ordering.h"

namespace mco::emulator {

// IDs 6 and 7 belong to the vendor's own code.
constexpr int kLastEventId = 5;

Stamp Ordering::Begin(const Instruction& instruction) {
  const Pipe pipe = instruction.pipe;
  // The scalar pipe issues everything, so what it has waited for is over for the others too.
  for (int other = kVector; other < kPipeCount; ++other) {
    clocks_[pipe][other] = std::max(clocks_[pipe][other], clocks_[kScalar][other]);
  }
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
}

void Ordering::BarrierAll() { clocks_.fill(issued_); }

void Ordering::SetFlag(Pipe from, Pipe to, int id, Site site) {
  RequireRange(site, "the event ID", id, 0, kLastEventId);
  const auto [flag, is_new] = flags_.insert({{from, to, id}, {Signal(from), site}});
  if (!is_new) {
    Fail(site, Rule::kFlag, "flag ", NameOf(from), "_", NameOf(to), " ", id, " is still set from ",
         flag->second.site);
  }
}

void Ordering::WaitFlag(Pipe from, Pipe to, int id, Site site) {
  const auto flag = flags_.find({from, to, id});
  if (flag == flags_.end()) {
    Fail(site, Rule::kFlag, "nothing has set flag ", NameOf(from), "_", NameOf(to), " ", id,
         ", so the core would hang");
  }
  Await(to, flag->second.signal);
  flags_.erase(flag);
}

void Ordering::RequireNoFlagsLeft() const {
  if (flags_.empty()) return;
  Fail(flags_.begin()->second.site, Rule::kFlag,
       "this flag is never waited for, which can hang a later kernel");
}

void Ordering::FailUnordered(Stamp earlier, const Instruction& now, const char* memory) const {
  auto call = calls_[earlier.pipe].rbegin();
  while (call->first > earlier.number) ++call;
  const std::string remedy = earlier.pipe == now.pipe
                                 ? Join("PipeBarrier<PIPE_", NameOf(now.pipe), ">")
                                 : Join("a queue or flag ", NameOf(earlier.pipe), "_", NameOf(now.pipe));
  Fail(now.site, Rule::kSync, now.name, " may start before ", call->second.name, " at ", call->second.site,
       " is done with the same bytes of ", memory, "; it needs ", remedy);
}

}  // namespace mco::emulator
