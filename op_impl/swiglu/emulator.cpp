#include "op_impl/emulator/launch.h"
#include "tiling/swiglu_plan.h"

#define DTYPE_GATE MCO_DTYPE
#define DTYPE_X MCO_DTYPE

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu.cpp"
#define mco_swiglu MCO_BUILD(mco_swiglu)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(Swiglu, 1, [](const mco::Launch& launch) {
  mco::emulator::LaunchKernel(launch, mco::SwigluSchema(), MCO_ENTRY(mco_swiglu, launch.dtypes[0]),
                              mco::PlanSwiglu);
})

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_grad.cpp"
#define mco_swiglu_grad MCO_BUILD(mco_swiglu_grad)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(SwigluGrad, 2, [](const mco::Launch& launch) {
  mco::emulator::LaunchKernel(launch, mco::SwigluGradSchema(), MCO_ENTRY(mco_swiglu_grad, launch.dtypes[0]),
                              mco::PlanSwigluGrad);
})

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed.cpp"
#define mco_swiglu_packed MCO_BUILD(mco_swiglu_packed)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(SwigluPacked, 1, [](const mco::Launch& launch) {
  mco::emulator::LaunchKernel(launch, mco::SwigluPackedSchema(),
                              MCO_ENTRY(mco_swiglu_packed, launch.dtypes[0]), mco::PlanSwigluPacked);
})

#define MCO_KERNEL_FILE "op_impl/swiglu/op_kernel/mco_swiglu_packed_grad.cpp"
#define mco_swiglu_packed_grad MCO_BUILD(mco_swiglu_packed_grad)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(SwigluPackedGrad, 1, [](const mco::Launch& launch) {
  mco::emulator::LaunchKernel(launch, mco::SwigluPackedGradSchema(),
                              MCO_ENTRY(mco_swiglu_packed_grad, launch.dtypes[0]), mco::PlanSwigluPackedGrad);
})
