#include "op_host.h"
#include "rms_norm_plan.h"

namespace ops {

using McoRmsNorm = MCO_DEFINITION(mco::RmsNormSchema, mco::PlanRmsNorm);
OP_ADD(McoRmsNorm);

using McoRmsNormGrad = MCO_DEFINITION(mco::RmsNormGradSchema, mco::PlanRmsNormGrad);
OP_ADD(McoRmsNormGrad);

using McoAddRmsNorm = MCO_DEFINITION(mco::AddRmsNormSchema, mco::PlanRmsNorm);
OP_ADD(McoAddRmsNorm);

using McoAddRmsNormGrad = MCO_DEFINITION(mco::AddRmsNormGradSchema, mco::PlanRmsNormGrad);
OP_ADD(McoAddRmsNormGrad);

}  // namespace ops
