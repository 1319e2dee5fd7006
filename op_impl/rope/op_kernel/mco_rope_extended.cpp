#include "rope_kernel.h"

extern "C" __global__ __aicore__ void mco_rope_extended(GM_ADDR x, GM_ADDR cos, GM_ADDR sin,
                                                        GM_ADDR positions, GM_ADDR y, GM_ADDR workspace,
                                                        GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::RopeTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::RopeKernel<DTYPE_X, DTYPE_COS>(pipe, x, x, cos, sin, positions, y, y, plan).Process();
}
