// Does for the emulator what op_host and the runtime do for an NPU: plans, then starts the kernel.
#pragma once

#include <utility>

#include "kernel_operator.h"
#include "op_impl/common/aot/operator.h"
#include "op_impl/emulator/soc.h"
#include "tiling/plan.h"

namespace mco::emulator {

// While one exists, this thread's launches plan for its platform and record a trace instead of computing.
struct Tracing {
  explicit Tracing(const Platform& platform);
  ~Tracing();
  Tracing(const Tracing&) = delete;

  Platform platform;
  Trace trace;
};

Platform PlatformOf(const Soc& soc);

// What to plan for.
Platform CurrentPlatform();

// Fills in a plan that mco_use_tiling has left for this thread's next launch, if there is one.
bool TakeGivenPlan(PlanBase& plan, void* tiling, size_t tiling_bytes);

// Calls `kernel` on each core with the addresses of the inputs, the outputs and the workspace.
void RunOnCores(const Launch& launch, const Schema& schema, const PlanBase& plan,
                const std::function<void(const GM_ADDR*)>& kernel, Site site);

template <class Entry, size_t... kIndex>
void CallEntry(Entry entry, const GM_ADDR* tensors, GM_ADDR tiling, std::index_sequence<kIndex...>) {
  entry(tensors[kIndex]..., tiling);
}

template <class Tiling, class... Addresses>
void LaunchKernel(const Launch& launch, const Schema& schema, void (*entry)(Addresses...),
                  Planner<Tiling> planner, Site site = Here()) {
  Plan<Tiling> plan;
  if (!TakeGivenPlan(plan, &plan.tiling, sizeof(Tiling))) {
    plan = planner(launch.shapes, launch.dtypes, launch.attrs, CurrentPlatform());
  }
  const auto tiling = reinterpret_cast<GM_ADDR>(&plan.tiling);
  const auto tensors = std::make_index_sequence<sizeof...(Addresses) - 1>();
  RunOnCores(launch, schema, plan, [&](const GM_ADDR* at) { CallEntry(entry, at, tiling, tensors); }, site);
}

// The index of a build in each_dtype.inc. `parameter` is the dtype of tables or weights.
size_t BuildFor(const std::string& dtype, const std::string& parameter = "float32");

}  // namespace mco::emulator

// CANN compiles a kernel file once for each combination of dtypes. To do the same here:
//   #define MCO_KERNEL_FILE "op_impl/my_op/op_kernel/mco_my_op.cpp"
//   #define mco_my_op MCO_BUILD(mco_my_op)
//   #define DTYPE_X MCO_DTYPE                (or MCO_PARAMETER_DTYPE, for a table or weight)
//   #include "op_impl/emulator/each_dtype.inc"
// MCO_ENTRY(mco_my_op, dtype) or MCO_ENTRY(mco_my_op, dtype, table dtype) then picks a build, and
// MCO_EMULATED(MyOp, number of outputs, that entry, planner) exports the operator.
#define MCO_PASTE(a, b) a##b
#define MCO_SUFFIXED(a, b) MCO_PASTE(a, b)
#define MCO_BUILD(entry) MCO_SUFFIXED(entry##_build, MCO_BUILD_INDEX)
#define MCO_ENTRY(entry, ...)                                                 \
  (std::array{entry##_build0, entry##_build1, entry##_build2, entry##_build3, \
              entry##_build4}[::mco::emulator::BuildFor(__VA_ARGS__)])
#define MCO_EMULATED(Name, outputs, entry, planner)                           \
  MCO_OPERATOR(Name, outputs, [](const mco::Launch& launch) {                 \
    mco::emulator::LaunchKernel(launch, mco::Name##Schema(), entry, planner); \
  })
