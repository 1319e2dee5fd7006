#include "cross_entropy_plan.h"
#include "op_host.h"

namespace ops {

using McoCrossEntropy = MCO_DEFINITION(mco::CrossEntropySchema, mco::PlanCrossEntropy);
OP_ADD(McoCrossEntropy);

using McoCrossEntropyGrad = MCO_DEFINITION(mco::CrossEntropyGradSchema, mco::PlanCrossEntropyGrad);
OP_ADD(McoCrossEntropyGrad);

using McoSoftmaxPart = MCO_DEFINITION(mco::SoftmaxPartSchema, mco::PlanSoftmaxPart);
OP_ADD(McoSoftmaxPart);

using McoSoftmaxJoin = MCO_DEFINITION(mco::SoftmaxJoinSchema, mco::PlanSoftmaxJoin);
OP_ADD(McoSoftmaxJoin);

using McoSoftmaxPartGrad = MCO_DEFINITION(mco::SoftmaxPartGradSchema, mco::PlanSoftmaxPartGrad);
OP_ADD(McoSoftmaxPartGrad);

}  // namespace ops
