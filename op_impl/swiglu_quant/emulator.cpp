#include "op_impl/emulator/launch.h"
#include "tiling/swiglu_quant_plan.h"

#define DTYPE_GATE MCO_DTYPE
#define DTYPE_SMOOTH MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/swiglu_quant/op_kernel/mco_swiglu_quant.cpp"
#define mco_swiglu_quant MCO_BUILD(mco_swiglu_quant)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(SwigluQuant, 2, MCO_ENTRY(mco_swiglu_quant, launch.dtypes[0], launch.dtypes.back()),
             mco::PlanSwigluQuant)
