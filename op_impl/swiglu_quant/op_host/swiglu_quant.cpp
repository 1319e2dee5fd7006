#include "op_host.h"
#include "swiglu_quant_plan.h"

namespace ops {

using McoSwigluQuant = MCO_DEFINITION(mco::SwigluQuantSchema, mco::PlanSwigluQuant);
OP_ADD(McoSwigluQuant);

}  // namespace ops
