#include "latent_qkv_plan.h"
#include "op_host.h"

namespace ops {

using McoLatentQkv = MCO_DEFINITION(mco::LatentQkvSchema, mco::PlanLatentQkv<false>);
OP_ADD(McoLatentQkv);

using McoLatentQkvGrad = MCO_DEFINITION(mco::LatentQkvGradSchema, mco::PlanLatentQkv<true>);
OP_ADD(McoLatentQkvGrad);

}  // namespace ops
