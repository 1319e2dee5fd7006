#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

using McoSwiglu = MCO_DEFINITION(mco::SwigluSchema, mco::PlanSwiglu);
OP_ADD(McoSwiglu);

using McoSwigluGrad = MCO_DEFINITION(mco::SwigluGradSchema, mco::PlanSwigluGrad);
OP_ADD(McoSwigluGrad);

using McoSwigluPacked = MCO_DEFINITION(mco::SwigluPackedSchema, mco::PlanSwigluPacked);
OP_ADD(McoSwigluPacked);

using McoSwigluPackedGrad = MCO_DEFINITION(mco::SwigluPackedGradSchema, mco::PlanSwigluPackedGrad);
OP_ADD(McoSwigluPackedGrad);

}  // namespace ops
