#include "op_impl/emulator/launch.h"
#include "op_impl/rope/warning.h"
#include "tiling/rope_plan.h"

#define DTYPE_X MCO_DTYPE
#define DTYPE_Q MCO_DTYPE
#define DTYPE_COS MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/rope/op_kernel/mco_rope.cpp"
#define mco_rope MCO_BUILD(mco_rope)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/rope/op_kernel/mco_rope_qk.cpp"
#define mco_rope_qk MCO_BUILD(mco_rope_qk)
#include "op_impl/emulator/each_dtype.inc"

namespace {

// The kernel cannot speak, so the host looks for itself.
void WarnOfBadPositions(const mco::Launch& launch) {
  const mco::RopeProblem problem = mco::DescribeRope(launch.shapes, launch.attrs);
  const void* positions = launch.inputs[launch.shapes.size() - 1];
  if (!problem.lookup || positions == nullptr) return;
  const bool wide = launch.dtypes.back() == "int64";
  for (int64_t i = 0, count = mco::ElementCount(launch.shapes.back()); i < count; ++i) {
    const int64_t position =
        wide ? static_cast<const int64_t*>(positions)[i] : static_cast<const int32_t*>(positions)[i];
    if (position < 0 || position >= problem.table_rows)
      return mco::WarnOfBadPosition(position, problem.table_rows);
  }
}

}  // namespace

MCO_OPERATOR(Rope, 1, [](const mco::Launch& launch) {
  WarnOfBadPositions(launch);
  mco::emulator::LaunchKernel(launch, mco::RopeSchema(),
                              MCO_ENTRY(mco_rope, launch.dtypes[0], launch.dtypes[1]), mco::PlanRope);
})

MCO_OPERATOR(RopeQk, 2, [](const mco::Launch& launch) {
  WarnOfBadPositions(launch);
  mco::emulator::LaunchKernel(launch, mco::RopeQkSchema(),
                              MCO_ENTRY(mco_rope_qk, launch.dtypes[0], launch.dtypes[2]), mco::PlanRope);
})
