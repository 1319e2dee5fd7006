#include "linear_swiglu_kernel.h"

extern "C" __global__ __aicore__ void mco_linear_swiglu(GM_ADDR x, GM_ADDR w_gate, GM_ADDR w_up,
                                                        GM_ADDR b_gate, GM_ADDR b_up, GM_ADDR y,
                                                        GM_ADDR workspace, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
  REGISTER_TILING_DEFAULT(mco::LinearSwigluData);
  GET_TILING_DATA(data, tiling);
  mco::KeepInfAndNan();
  AscendC::TPipe pipe;
  mco::Projection<DTYPE_X> cube;
  // A cube core stays in this line, serving its two vector cores, and returns when they have finished.
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), cube, &data.cube);
  const mco::LinearSwigluTensors tensors{x, w_gate, w_up, b_gate, b_up, y, workspace};
  mco::LinearSwigluKernel<DTYPE_X>(pipe, cube, tensors, data.plan).Process();
}
