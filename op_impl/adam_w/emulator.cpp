#include "op_impl/adam_w/stored.h"
#include "op_impl/emulator/launch.h"
#include "tiling/adam_w_plan.h"

#define DTYPE_TENSORS MCO_DTYPE
#define DTYPE_WEIGHTS MCO_DTYPE
#define DTYPE_GRADIENTS MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/adam_w/op_kernel/mco_sum_of_squares.cpp"
#define mco_sum_of_squares MCO_BUILD(mco_sum_of_squares)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/adam_w/op_kernel/mco_apply_adam_w.cpp"
#define mco_apply_adam_w MCO_BUILD(mco_apply_adam_w)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/adam_w/op_kernel/mco_apply_mixed_adam_w.cpp"
#define mco_apply_mixed_adam_w MCO_BUILD(mco_apply_mixed_adam_w)
#include "op_impl/emulator/each_dtype.inc"

namespace {

const std::string& DTypeOf(const mco::Launch& launch, mco::AdamWList list) {
  return launch.dtypes[mco::IndexOf(list, launch.attrs.Int("count"))];
}

}  // namespace

MCO_EMULATED(SumOfSquares, 1, MCO_ENTRY(mco_sum_of_squares, launch.dtypes[0]), mco::PlanSumOfSquares)
MCO_EMULATED(ApplyAdamW, 1,
             MCO_ENTRY(mco_apply_adam_w, DTypeOf(launch, mco::kWeights), DTypeOf(launch, mco::kGradients)),
             mco::PlanAdamW)
MCO_EMULATED(ApplyMixedAdamW, 1,
             MCO_ENTRY(mco_apply_mixed_adam_w, DTypeOf(launch, mco::kWeights),
                       DTypeOf(launch, mco::kGradients)),
             mco::PlanAdamW)
