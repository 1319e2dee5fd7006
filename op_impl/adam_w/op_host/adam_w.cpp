#include "adam_w_plan.h"
#include "op_host.h"

namespace ops {

using McoSumOfSquares = MCO_DEFINITION(mco::SumOfSquaresSchema, mco::PlanSumOfSquares);
OP_ADD(McoSumOfSquares);

using McoApplyAdamW = MCO_DEFINITION(mco::ApplyAdamWSchema, mco::PlanAdamW);
OP_ADD(McoApplyAdamW);

using McoApplyMixedAdamW = MCO_DEFINITION(mco::ApplyMixedAdamWSchema, mco::PlanAdamW);
OP_ADD(McoApplyMixedAdamW);

}  // namespace ops
