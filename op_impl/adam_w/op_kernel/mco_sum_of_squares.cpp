#include "sum_of_squares_kernel.h"

extern "C" __global__ __aicore__ void mco_sum_of_squares(GM_ADDR tensors, GM_ADDR outputs, GM_ADDR workspace,
                                                         GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);  // vector cores only, but able to SyncAll
  REGISTER_TILING_DEFAULT(mco::ListTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::SumOfSquares<DTYPE_TENSORS>(pipe, tensors, mco::FirstOf(outputs), workspace, plan);
}
