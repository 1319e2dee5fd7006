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

#define MCO_KERNEL_FILE "op_impl/rope/op_kernel/mco_rope_extended.cpp"
#define mco_rope_extended MCO_BUILD(mco_rope_extended)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/rope/op_kernel/mco_rope_qk_extended.cpp"
#define mco_rope_qk_extended MCO_BUILD(mco_rope_qk_extended)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(Rope, 1, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeRope(launch.shapes, launch.attrs));
  mco::emulator::LaunchKernel(launch, mco::RopeSchema(),
                              MCO_ENTRY(mco_rope, launch.dtypes[0], launch.dtypes[1]), mco::PlanRope);
})

MCO_OPERATOR(RopeQk, 2, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeRope(launch.shapes, launch.attrs));
  mco::emulator::LaunchKernel(launch, mco::RopeQkSchema(),
                              MCO_ENTRY(mco_rope_qk, launch.dtypes[0], launch.dtypes[2]), mco::PlanRope);
})

MCO_OPERATOR(RopeExtended, 1, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeExtendedRope(launch.shapes, launch.attrs));
  mco::emulator::LaunchKernel(launch, mco::RopeExtendedSchema(),
                              MCO_ENTRY(mco_rope_extended, launch.dtypes[0], launch.dtypes[1]),
                              mco::PlanExtendedRope);
})

MCO_OPERATOR(RopeQkExtended, 2, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeExtendedRope(launch.shapes, launch.attrs));
  mco::emulator::LaunchKernel(launch, mco::RopeQkExtendedSchema(),
                              MCO_ENTRY(mco_rope_qk_extended, launch.dtypes[0], launch.dtypes[2]),
                              mco::PlanExtendedRope);
})
