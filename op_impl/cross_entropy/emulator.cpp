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

#define MCO_KERNEL_FILE "op_impl/cross_entropy/op_kernel/mco_softmax_part.cpp"
#define mco_softmax_part MCO_BUILD(mco_softmax_part)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/cross_entropy/op_kernel/mco_softmax_part_grad.cpp"
#define mco_softmax_part_grad MCO_BUILD(mco_softmax_part_grad)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/cross_entropy/op_kernel/mco_softmax_join.cpp"
#define mco_softmax_join MCO_BUILD(mco_softmax_join)
#include "op_impl/emulator/each_dtype.inc"

// A kernel cannot speak, so the host looks at the labels itself.
MCO_OPERATOR(CrossEntropy, 3, [](const mco::Launch& launch) {
  mco::Labels(launch, 1).WarnIfOutside(mco::LossOptions(launch.attrs), launch.shapes[0].back());
  mco::emulator::LaunchKernel(launch, mco::CrossEntropySchema(),
                              MCO_ENTRY(mco_cross_entropy, launch.dtypes[0]), mco::PlanCrossEntropy);
})

MCO_OPERATOR(SoftmaxPart, 1, [](const mco::Launch& launch) {
  mco::Labels(launch, 1).WarnIfOutside(mco::PartOptions(launch.attrs), launch.shapes[0].back());
  mco::emulator::LaunchKernel(launch, mco::SoftmaxPartSchema(), MCO_ENTRY(mco_softmax_part, launch.dtypes[0]),
                              mco::PlanSoftmaxPart);
})

MCO_EMULATED(CrossEntropyGrad, 1, MCO_ENTRY(mco_cross_entropy_grad, launch.dtypes[1]),
             mco::PlanCrossEntropyGrad)
MCO_EMULATED(SoftmaxPartGrad, 1, MCO_ENTRY(mco_softmax_part_grad, launch.dtypes[2]), mco::PlanSoftmaxPartGrad)
MCO_EMULATED(SoftmaxJoin, 4, MCO_ENTRY(mco_softmax_join, "float32"), mco::PlanSoftmaxJoin)
