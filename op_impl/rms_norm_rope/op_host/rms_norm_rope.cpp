#include "op_host.h"
#include "rms_norm_rope_plan.h"

namespace ops {

using McoRmsNormRopeQk = MCO_DEFINITION(mco::RmsNormRopeQkSchema, mco::PlanNormRope<false>);
OP_ADD(McoRmsNormRopeQk);

using McoRmsNormRopeQkGrad = MCO_DEFINITION(mco::RmsNormRopeQkGradSchema, mco::PlanNormRope<false>);
OP_ADD(McoRmsNormRopeQkGrad);

using McoRmsNormRopeQkTail = MCO_DEFINITION(mco::RmsNormRopeQkTailSchema, mco::PlanNormRope<true>);
OP_ADD(McoRmsNormRopeQkTail);

using McoRmsNormRopeQkTailGrad = MCO_DEFINITION(mco::RmsNormRopeQkTailGradSchema, mco::PlanNormRope<true>);
OP_ADD(McoRmsNormRopeQkTailGrad);

}  // namespace ops
