#include "adam_w_plan.h"
#include "op_host.h"

namespace ops {

using McoSumOfSquares = MCO_DEFINITION(mco::SumOfSquaresSchema, mco::PlanSumOfSquares);
OP_ADD(McoSumOfSquares);

using McoAdamW = MCO_DEFINITION(mco::AdamWSchema, mco::PlanAdamW);
OP_ADD(McoAdamW);

}  // namespace ops
