#include "op_host.h"
#include "rope_plan.h"

namespace ops {

using McoRope = MCO_DEFINITION(mco::RopeSchema, mco::PlanRope);
OP_ADD(McoRope);

using McoRopeQk = MCO_DEFINITION(mco::RopeQkSchema, mco::PlanRope);
OP_ADD(McoRopeQk);

using McoRopeExtended = MCO_DEFINITION(mco::RopeExtendedSchema, mco::PlanExtendedRope);
OP_ADD(McoRopeExtended);

using McoRopeQkExtended = MCO_DEFINITION(mco::RopeQkExtendedSchema, mco::PlanExtendedRope);
OP_ADD(McoRopeQkExtended);

}  // namespace ops
