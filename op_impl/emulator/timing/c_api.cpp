// The timing model for ms_custom_ops/timing/native.py. Between mco_begin_trace and mco_end_trace, this
// thread's mco_run records a trace, and needs no data. Results are JSON, valid until the thread's next call.
#include <optional>

#include "op_impl/emulator/launch.h"
#include "op_impl/emulator/timing/scheduler.h"

namespace {

using namespace mco::emulator;
using namespace mco::timing;

thread_local std::optional<Tracing> tracing;
thread_local std::string reply;

template <class Write>
void WriteList(std::ostream& json, size_t count, Write write, const char* brackets = "[]") {
  json << brackets[0];
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) json << ',';
    write(i);
  }
  json << brackets[1];
}

int64_t BytesOf(const GlobalOperand* transfers, size_t count, Access access) {
  int64_t bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    if (transfers[i].access == access) bytes += transfers[i].rows * transfers[i].row_bytes;
  }
  return bytes;
}

void WriteCore(std::ostream& json, const CoreTrace& core, const Schedule& schedule, size_t index,
               bool events) {
  json << "{\"results\":" << core.results
       << ",\"read_bytes\":" << BytesOf(core.transfers.data(), core.transfers.size(), kRead)
       << ",\"written_bytes\":" << BytesOf(core.transfers.data(), core.transfers.size(), kWrite)
       << ",\"busy\":";
  WriteList(json, kPipeCount, [&](size_t pipe) { json << schedule.busy[index][pipe]; });
  json << ",\"events\":";
  WriteList(json, events ? core.events.size() : 0, [&](size_t i) {
    const Event& event = core.events[i];
    const Span& span = schedule.spans[index][i];
    json << "[\"" << event.name << "\",\"" << event.site << "\"," << int{event.pipe} << ',' << span.start
         << ',' << span.end << ']';
  });
  json << '}';
}

}  // namespace

// A null name stands for the chip in MS_CUSTOM_OPS_SOC. Returns null on success, or the error.
MCO_EXPORT const char* mco_find_soc(const char* name, Soc* soc) {
  try {
    *soc = name ? SocNamed(name) : ChosenSoc();
    return nullptr;
  } catch (const std::exception& error) {
    return (reply = error.what()).c_str();
  }
}

MCO_EXPORT void mco_begin_trace(const Soc* soc, const mco::Tuning* tuning) {
  mco::Platform platform = PlatformOf(*soc);
  platform.tuning = *tuning;
  tracing.emplace(platform);
}

// Schedules the trace, and lists the events of the first `listed_cores` cores. Null if memory runs out.
MCO_EXPORT const char* mco_schedule_trace(const Model* model, uint64_t resident, uint32_t listed_cores) try {
  const Trace& trace = tracing->trace;
  MemorySystem memory(*model, L2Cache(trace, tracing->platform.l2_bytes, resident));
  const Schedule schedule = MakeSchedule(trace, *model, memory);

  std::ostringstream json;
  json.precision(12);
  json << "{\"cycles\":" << schedule.cycles << ",\"ub_bytes\":" << trace.ub_bytes
       << ",\"l2_overflows\":" << memory.cache().overflows() << ",\"channel_cycles\":";
  WriteList(json, kChannelCount, [&](size_t i) { json << memory.carried()[i] / memory.capacity()[i]; });
  json << ",\"plan\":";
  WriteList(
      json, trace.plan.size(),
      [&](size_t i) { json << '"' << trace.plan[i].first << "\":" << trace.plan[i].second; }, "{}");
  json << ",\"cores\":";
  WriteList(json, trace.cores.size(),
            [&](size_t i) { WriteCore(json, trace.cores[i], schedule, i, i < listed_cores); });
  json << '}';
  return (reply = json.str()).c_str();
} catch (const std::bad_alloc&) {
  return nullptr;
}

MCO_EXPORT void mco_end_trace() { tracing.reset(); }
