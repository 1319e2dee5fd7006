#include "op_impl/emulator/launch.h"
#include "tiling/rms_norm_plan.h"

#define DTYPE_X MCO_DTYPE
#define DTYPE_WEIGHT MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_rms_norm.cpp"
#define mco_rms_norm MCO_BUILD(mco_rms_norm)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(RmsNorm, 1, MCO_ENTRY(mco_rms_norm, launch.dtypes[0], launch.dtypes.back()), mco::PlanRmsNorm)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_rms_norm_grad.cpp"
#define mco_rms_norm_grad MCO_BUILD(mco_rms_norm_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(RmsNormGrad, 2, MCO_ENTRY(mco_rms_norm_grad, launch.dtypes[0], launch.dtypes.back()),
             mco::PlanRmsNormGrad)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_add_rms_norm.cpp"
#define mco_add_rms_norm MCO_BUILD(mco_add_rms_norm)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(AddRmsNorm, 2, MCO_ENTRY(mco_add_rms_norm, launch.dtypes[0], launch.dtypes.back()),
             mco::PlanRmsNorm)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_add_rms_norm_grad.cpp"
#define mco_add_rms_norm_grad MCO_BUILD(mco_add_rms_norm_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(AddRmsNormGrad, 2, MCO_ENTRY(mco_add_rms_norm_grad, launch.dtypes[0], launch.dtypes.back()),
             mco::PlanRmsNormGrad)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_rms_norm_offset.cpp"
#define mco_rms_norm_offset MCO_BUILD(mco_rms_norm_offset)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(RmsNormOffset, 1, MCO_ENTRY(mco_rms_norm_offset, launch.dtypes[0], launch.dtypes.back()),
             mco::WithOffset<mco::PlanRmsNorm>)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_rms_norm_offset_grad.cpp"
#define mco_rms_norm_offset_grad MCO_BUILD(mco_rms_norm_offset_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(RmsNormOffsetGrad, 2,
             MCO_ENTRY(mco_rms_norm_offset_grad, launch.dtypes[0], launch.dtypes.back()),
             mco::WithOffset<mco::PlanRmsNormGrad>)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_add_rms_norm_offset.cpp"
#define mco_add_rms_norm_offset MCO_BUILD(mco_add_rms_norm_offset)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(AddRmsNormOffset, 2, MCO_ENTRY(mco_add_rms_norm_offset, launch.dtypes[0], launch.dtypes.back()),
             mco::WithOffset<mco::PlanRmsNorm>)

#define MCO_KERNEL_FILE "op_impl/rms_norm/op_kernel/mco_add_rms_norm_offset_grad.cpp"
#define mco_add_rms_norm_offset_grad MCO_BUILD(mco_add_rms_norm_offset_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(AddRmsNormOffsetGrad, 2,
             MCO_ENTRY(mco_add_rms_norm_offset_grad, launch.dtypes[0], launch.dtypes.back()),
             mco::WithOffset<mco::PlanRmsNormGrad>)
