#include "cross_entropy_plan.h"
#include "op_host.h"

namespace ops {

using McoCrossEntropy = MCO_DEFINITION(mco::CrossEntropySchema, mco::PlanCrossEntropy);
OP_ADD(McoCrossEntropy);

using McoCrossEntropyGrad = MCO_DEFINITION(mco::CrossEntropyGradSchema, mco::PlanCrossEntropyGrad);
OP_ADD(McoCrossEntropyGrad);

}  // namespace ops
