#include "op_impl/emulator/launch.h"
#include "tiling/swiglu_plan.h"

#define DTYPE_GATE MCO_DTYPE
#define DTYPE_X MCO_DTYPE

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu.cpp"
#define mco_swiglu MCO_BUILD(mco_swiglu)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(Swiglu, 1, MCO_ENTRY(mco_swiglu, launch.dtypes[0]), mco::PlanSwiglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_grad.cpp"
#define mco_swiglu_grad MCO_BUILD(mco_swiglu_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluGrad, 2, MCO_ENTRY(mco_swiglu_grad, launch.dtypes[0]), mco::PlanSwigluGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed.cpp"
#define mco_swiglu_packed MCO_BUILD(mco_swiglu_packed)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluPacked, 1, MCO_ENTRY(mco_swiglu_packed, launch.dtypes[0]), mco::PlanSwiglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed_grad.cpp"
#define mco_swiglu_packed_grad MCO_BUILD(mco_swiglu_packed_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluPackedGrad, 1, MCO_ENTRY(mco_swiglu_packed_grad, launch.dtypes[0]), mco::PlanSwigluGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped.cpp"
#define mco_swiglu_clamped MCO_BUILD(mco_swiglu_clamped)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluClamped, 1, MCO_ENTRY(mco_swiglu_clamped, launch.dtypes[0]), mco::PlanSwigluClamped)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_grad.cpp"
#define mco_swiglu_clamped_grad MCO_BUILD(mco_swiglu_clamped_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluClampedGrad, 2, MCO_ENTRY(mco_swiglu_clamped_grad, launch.dtypes[0]),
             mco::PlanSwigluClampedGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_packed.cpp"
#define mco_swiglu_clamped_packed MCO_BUILD(mco_swiglu_clamped_packed)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluClampedPacked, 1, MCO_ENTRY(mco_swiglu_clamped_packed, launch.dtypes[0]),
             mco::PlanSwigluClamped)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_clamped_packed_grad.cpp"
#define mco_swiglu_clamped_packed_grad MCO_BUILD(mco_swiglu_clamped_packed_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluClampedPackedGrad, 1, MCO_ENTRY(mco_swiglu_clamped_packed_grad, launch.dtypes[0]),
             mco::PlanSwigluClampedGrad)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_geglu.cpp"
#define mco_geglu MCO_BUILD(mco_geglu)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(Geglu, 1, MCO_ENTRY(mco_geglu, launch.dtypes[0]), mco::PlanGeglu)

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_geglu_grad.cpp"
#define mco_geglu_grad MCO_BUILD(mco_geglu_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(GegluGrad, 2, MCO_ENTRY(mco_geglu_grad, launch.dtypes[0]), mco::PlanGegluGrad)
