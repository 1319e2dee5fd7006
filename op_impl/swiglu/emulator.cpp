#include "op_impl/emulator/launch.h"
#include "tiling/swiglu_plan.h"

#define DTYPE_GATE MCO_DTYPE
#define DTYPE_X MCO_DTYPE

#define MCO_GATED(Name, outputs, entry, planner)                                   \
  MCO_OPERATOR(Name, outputs, [](const mco::Launch& launch) {                      \
    mco::emulator::LaunchKernel(launch, mco::Name##Schema(), entry, mco::planner); \
  })

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu.cpp"
#define mco_swiglu MCO_BUILD(mco_swiglu)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(Swiglu, 1, MCO_ENTRY(mco_swiglu, launch.dtypes[0]), PlanSwiglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_grad.cpp"
#define mco_swiglu_grad MCO_BUILD(mco_swiglu_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluGrad, 2, MCO_ENTRY(mco_swiglu_grad, launch.dtypes[0]), PlanSwigluGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed.cpp"
#define mco_swiglu_packed MCO_BUILD(mco_swiglu_packed)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluPacked, 1, MCO_ENTRY(mco_swiglu_packed, launch.dtypes[0]), PlanSwiglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed_grad.cpp"
#define mco_swiglu_packed_grad MCO_BUILD(mco_swiglu_packed_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluPackedGrad, 1, MCO_ENTRY(mco_swiglu_packed_grad, launch.dtypes[0]), PlanSwigluGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped.cpp"
#define mco_swiglu_clamped MCO_BUILD(mco_swiglu_clamped)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluClamped, 1, MCO_ENTRY(mco_swiglu_clamped, launch.dtypes[0]), PlanSwigluClamped)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_grad.cpp"
#define mco_swiglu_clamped_grad MCO_BUILD(mco_swiglu_clamped_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluClampedGrad, 2, MCO_ENTRY(mco_swiglu_clamped_grad, launch.dtypes[0]), PlanSwigluClampedGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_packed.cpp"
#define mco_swiglu_clamped_packed MCO_BUILD(mco_swiglu_clamped_packed)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluClampedPacked, 1, MCO_ENTRY(mco_swiglu_clamped_packed, launch.dtypes[0]), PlanSwigluClamped)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_packed_grad.cpp"
#define mco_swiglu_clamped_packed_grad MCO_BUILD(mco_swiglu_clamped_packed_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(SwigluClampedPackedGrad, 1, MCO_ENTRY(mco_swiglu_clamped_packed_grad, launch.dtypes[0]),
          PlanSwigluClampedGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_geglu.cpp"
#define mco_geglu MCO_BUILD(mco_geglu)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(Geglu, 1, MCO_ENTRY(mco_geglu, launch.dtypes[0]), PlanGeglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_geglu_grad.cpp"
#define mco_geglu_grad MCO_BUILD(mco_geglu_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_GATED(GegluGrad, 2, MCO_ENTRY(mco_geglu_grad, launch.dtypes[0]), PlanGegluGrad)
