#include "op_host.h"
#include "rms_norm_rope_plan.h"

namespace ops {

using McoRmsNormRopeQk = MCO_DEFINITION(mco::RmsNormRopeQkSchema, mco::PlanNormRope);
OP_ADD(McoRmsNormRopeQk);

using McoRmsNormRopeQkGrad = MCO_DEFINITION(mco::RmsNormRopeQkGradSchema, mco::PlanNormRope);
OP_ADD(McoRmsNormRopeQkGrad);

}  // namespace ops
