// The timing model for ms_custom_ops/timing/native.py. Between mco_begin_trace and mco_end_trace, this
// thread's mco_run records a trace, and needs no data. Results are JSON, valid until the thread's next call.
#include <optional>

#include "op_impl/emulator/launch.h"
#include "op_impl/emulator/timing/report.h"

namespace {

using namespace mco::emulator;
using namespace mco::timing;

thread_local std::optional<Tracing> tracing;
thread_local std::string reply;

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
  return (reply = Report(tracing->trace, *model, tracing->platform.l2_bytes, resident, listed_cores)).c_str();
} catch (const std::bad_alloc&) {
  return nullptr;
}

MCO_EXPORT void mco_end_trace() { tracing.reset(); }
