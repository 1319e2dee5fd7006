#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

using McoSwiglu = MCO_DEFINITION(mco::SwigluSchema, mco::PlanSwiglu);
OP_ADD(McoSwiglu);

using McoSwigluGrad = MCO_DEFINITION(mco::SwigluGradSchema, mco::PlanSwigluGrad);
OP_ADD(McoSwigluGrad);

using McoSwigluPacked = MCO_DEFINITION(mco::SwigluPackedSchema, mco::PlanSwiglu);
OP_ADD(McoSwigluPacked);

using McoSwigluPackedGrad = MCO_DEFINITION(mco::SwigluPackedGradSchema, mco::PlanSwigluGrad);
OP_ADD(McoSwigluPackedGrad);

using McoSwigluClamped = MCO_DEFINITION(mco::SwigluClampedSchema, mco::PlanSwigluClamped);
OP_ADD(McoSwigluClamped);

using McoSwigluClampedGrad = MCO_DEFINITION(mco::SwigluClampedGradSchema, mco::PlanSwigluClampedGrad);
OP_ADD(McoSwigluClampedGrad);

using McoSwigluClampedPacked = MCO_DEFINITION(mco::SwigluClampedPackedSchema, mco::PlanSwigluClamped);
OP_ADD(McoSwigluClampedPacked);

using McoSwigluClampedPackedGrad = MCO_DEFINITION(mco::SwigluClampedPackedGradSchema,
                                                  mco::PlanSwigluClampedGrad);
OP_ADD(McoSwigluClampedPackedGrad);

using McoGeglu = MCO_DEFINITION(mco::GegluSchema, mco::PlanGeglu);
OP_ADD(McoGeglu);

using McoGegluGrad = MCO_DEFINITION(mco::GegluGradSchema, mco::PlanGegluGrad);
OP_ADD(McoGegluGrad);

}  // namespace ops
