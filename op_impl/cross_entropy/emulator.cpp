#include "op_impl/cross_entropy/labels.h"
#include "op_impl/emulator/launch.h"
#include "tiling/cross_entropy_plan.h"

#define DTYPE_LOGITS MCO_DTYPE

#define MCO_KERNEL_FILE "op_impl/cross_entropy/op_kernel/mco_cross_entropy.cpp"
#define mco_cross_entropy MCO_BUILD(mco_cross_entropy)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/cross_entropy/op_kernel/mco_cross_entropy_grad.cpp"
#define mco_cross_entropy_grad MCO_BUILD(mco_cross_entropy_grad)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(CrossEntropy, 3, [](const mco::Launch& launch) {
  // The kernel cannot speak, so the host looks for itself.
  mco::Labels(launch, 1).WarnIfOutside("cross_entropy", launch.shapes[0].back(),
                                       launch.attrs.Int("ignore_index"));
  mco::emulator::LaunchKernel(launch, mco::CrossEntropySchema(),
                              MCO_ENTRY(mco_cross_entropy, launch.dtypes[0]), mco::PlanCrossEntropy);
})

MCO_EMULATED(CrossEntropyGrad, 1, MCO_ENTRY(mco_cross_entropy_grad, launch.dtypes[1]),
             mco::PlanCrossEntropyGrad)
