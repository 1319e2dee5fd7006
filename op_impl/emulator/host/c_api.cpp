// Launches a user's kernel. ms_custom_ops/ascendc/native.py is the other side.
#include "op_impl/emulator/core.h"
#include "op_impl/emulator/host/crash.h"
#include "op_impl/emulator/host_tiling.h"
#include "op_impl/emulator/soc.h"
#include "op_impl/emulator/timing/report.h"

#pragma GCC visibility push(default)
extern "C" {
struct McoRequest {
  const char* name;
  mco::emulator::Site site;  // of the entry
  void (*call)(const void* const*);
  const void* const* values;  // one for each parameter
  const mco::emulator::Tensor* tensors;
  uint32_t tensor_count;
  uint64_t tiling_key;
  uint32_t cores;
  const char* soc;
  const mco::timing::Model* model;  // null for a plain launch
  uint32_t listed_cores;            // whose instructions the report lists
  bool computes;                    // with a model: whether the tensors have data
};

uint64_t mco_address_of(size_t tensor);

// On success *reply is the timing model's report, if it was asked for; else it is the error.
bool mco_launch(const McoRequest* request, const char** reply);
}
#pragma GCC visibility pop

namespace {

using namespace mco::emulator;

std::string Launch(const McoRequest& r) {
  const Soc& soc = SocNamed(r.soc);
  Trace trace;
  trace.computes = r.computes;
  HostTiling tiling(r.tiling_key, {r.tensors, r.tensors + r.tensor_count});
  Grid grid(r.name, r.cores, soc.ub_bytes, {r.tensors, r.tensors + r.tensor_count},
            r.model ? &trace : nullptr);
  const auto on_core = [&] {
    tiling.Serve();
    CatchCrashes([&] { r.call(r.values); });
    tiling.RequireKnownKey(r.site);
  };
  grid.Run(on_core, r.site);
  return r.model ? mco::timing::Report(trace, *r.model, int64_t{soc.l2_mebibytes} << 20, 0, r.listed_cores)
                 : "";
}

}  // namespace

uint64_t mco_address_of(size_t tensor) { return GlobalMemory::AddressOf(tensor); }

bool mco_launch(const McoRequest* request, const char** reply) {
  thread_local std::string text;
  try {
    *reply = (text = Launch(*request)).c_str();
    return true;
  } catch (const std::exception& error) {
    *reply = (text = error.what()).c_str();
    return false;
  }
}
