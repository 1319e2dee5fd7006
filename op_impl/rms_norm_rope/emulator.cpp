#include "op_impl/emulator/launch.h"
#include "op_impl/rope/warning.h"
#include "tiling/rms_norm_rope_plan.h"

#define DTYPE_Q MCO_DTYPE
#define DTYPE_COS MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/rms_norm_rope/op_kernel/mco_rms_norm_rope_qk.cpp"
#define mco_rms_norm_rope_qk MCO_BUILD(mco_rms_norm_rope_qk)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/rms_norm_rope/op_kernel/mco_rms_norm_rope_qk_grad.cpp"
#define mco_rms_norm_rope_qk_grad MCO_BUILD(mco_rms_norm_rope_qk_grad)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/rms_norm_rope/op_kernel/mco_rms_norm_rope_qk_tail.cpp"
#define mco_rms_norm_rope_qk_tail MCO_BUILD(mco_rms_norm_rope_qk_tail)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/rms_norm_rope/op_kernel/mco_rms_norm_rope_qk_tail_grad.cpp"
#define mco_rms_norm_rope_qk_tail_grad MCO_BUILD(mco_rms_norm_rope_qk_tail_grad)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(RmsNormRopeQk, 2, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeNormRope(launch.shapes, launch.attrs, false));
  mco::emulator::LaunchKernel(launch, mco::RmsNormRopeQkSchema(),
                              MCO_ENTRY(mco_rms_norm_rope_qk, launch.dtypes[0], launch.dtypes[4]),
                              mco::PlanNormRope<false>);
})

MCO_EMULATED(RmsNormRopeQkGrad, 4, MCO_ENTRY(mco_rms_norm_rope_qk_grad, launch.dtypes[0], launch.dtypes[6]),
             mco::PlanNormRope<false>)

MCO_OPERATOR(RmsNormRopeQkTail, 2, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeNormRope(launch.shapes, launch.attrs, true));
  mco::emulator::LaunchKernel(launch, mco::RmsNormRopeQkTailSchema(),
                              MCO_ENTRY(mco_rms_norm_rope_qk_tail, launch.dtypes[0], launch.dtypes[4]),
                              mco::PlanNormRope<true>);
})

MCO_EMULATED(RmsNormRopeQkTailGrad, 4,
             MCO_ENTRY(mco_rms_norm_rope_qk_tail_grad, launch.dtypes[0], launch.dtypes[6]),
             mco::PlanNormRope<true>)
