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

using McoRmsNormOffset = MCO_DEFINITION(mco::RmsNormOffsetSchema, mco::WithOffset<mco::PlanRmsNorm>);
OP_ADD(McoRmsNormOffset);

using McoRmsNormOffsetGrad = MCO_DEFINITION(mco::RmsNormOffsetGradSchema,
                                            mco::WithOffset<mco::PlanRmsNormGrad>);
OP_ADD(McoRmsNormOffsetGrad);

using McoAddRmsNormOffset = MCO_DEFINITION(mco::AddRmsNormOffsetSchema, mco::WithOffset<mco::PlanRmsNorm>);
OP_ADD(McoAddRmsNormOffset);

using McoAddRmsNormOffsetGrad = MCO_DEFINITION(mco::AddRmsNormOffsetGradSchema,
                                               mco::WithOffset<mco::PlanRmsNormGrad>);
OP_ADD(McoAddRmsNormOffsetGrad);

}  // namespace ops
