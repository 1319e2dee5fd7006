// What the timing model says of a trace, for ms_custom_ops/timing.
#pragma once

#include "op_impl/emulator/timing/model.h"
#include "op_impl/emulator/trace.h"

namespace mco::timing {

// JSON, in cycles, with the events of the first `listed_cores` cores. `resident` is as for L2Cache.
std::string Report(const emulator::Trace& trace, const Model& model, int64_t l2_bytes, uint64_t resident,
                   uint32_t listed_cores);

}  // namespace mco::timing
