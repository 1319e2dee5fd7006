#include "moe_plan.h"
#include "op_host.h"

namespace ops {

using McoMoeRoute = MCO_DEFINITION(mco::MoeRouteSchema, mco::PlanMoeRoute);
OP_ADD(McoMoeRoute);

using McoMoeRouteGrad = MCO_DEFINITION(mco::MoeRouteGradSchema, mco::PlanMoeRouteGrad);
OP_ADD(McoMoeRouteGrad);

using McoMoeLoad = MCO_DEFINITION(mco::MoeLoadSchema, mco::PlanMoeLoad);
OP_ADD(McoMoeLoad);

using McoMoeLoadGrad = MCO_DEFINITION(mco::MoeLoadGradSchema, mco::PlanMoeLoadGrad);
OP_ADD(McoMoeLoadGrad);

}  // namespace ops
