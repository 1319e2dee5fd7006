#include "op_host.h"
#include "rope_plan.h"

namespace ops {

using McoRope = MCO_DEFINITION(mco::RopeSchema, mco::PlanRope);
OP_ADD(McoRope);

using McoRopeQk = MCO_DEFINITION(mco::RopeQkSchema, mco::PlanRope);
OP_ADD(McoRopeQk);

}  // namespace ops
