#include "cross_entropy_grad_kernel.h"

extern "C" __global__ __aicore__ void mco_softmax_part_grad(GM_ADDR dloss, GM_ADDR dentropy, GM_ADDR logits,
                                                            GM_ADDR labels, GM_ADDR entropy, GM_ADDR peak,
                                                            GM_ADDR total, GM_ADDR dlogits, GM_ADDR workspace,
                                                            GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(mco::CrossEntropyTiling);
  GET_TILING_DATA(plan, tiling);
  AscendC::TPipe pipe;
  mco::CrossEntropyGradKernel<DTYPE_LOGITS> kernel(pipe, dloss, logits, labels, peak, total, dlogits, plan);
  plan.with_entropy ? kernel.ProcessWithEntropy(dentropy, entropy) : kernel.Process();
}
