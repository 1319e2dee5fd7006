#include "op_impl/emulator/launch.h"
#include "op_impl/rope/warning.h"
#include "tiling/latent_qkv_plan.h"

#define DTYPE_Q MCO_DTYPE
#define DTYPE_DY_Q MCO_DTYPE
#define DTYPE_COS MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/latent_qkv/op_kernel/mco_latent_qkv.cpp"
#define mco_latent_qkv MCO_BUILD(mco_latent_qkv)
#include "op_impl/emulator/each_dtype.inc"

#define MCO_KERNEL_FILE "op_impl/latent_qkv/op_kernel/mco_latent_qkv_grad.cpp"
#define mco_latent_qkv_grad MCO_BUILD(mco_latent_qkv_grad)
#include "op_impl/emulator/each_dtype.inc"

MCO_OPERATOR(LatentQkv, 3, [](const mco::Launch& launch) {
  mco::WarnOfBadPositions(launch, mco::DescribeLatent(launch.shapes, launch.attrs, false).q);
  mco::emulator::LaunchKernel(launch, mco::LatentQkvSchema(),
                              MCO_ENTRY(mco_latent_qkv, launch.dtypes[0], launch.dtypes[3]),
                              mco::PlanLatentQkv<false>);
})

MCO_EMULATED(LatentQkvGrad, 3, MCO_ENTRY(mco_latent_qkv_grad, launch.dtypes[0], launch.dtypes[3]),
             mco::PlanLatentQkv<true>)
