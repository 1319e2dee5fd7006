#include "op_impl/emulator/launch.h"
#include "tiling/moe_plan.h"

#define DTYPE_LOGITS MCO_DTYPE
#define DTYPE_BIAS MCO_PARAMETER_DTYPE

#define MCO_KERNEL_FILE "op_impl/moe/op_kernel/mco_moe_route.cpp"
#define mco_moe_route MCO_BUILD(mco_moe_route)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(MoeRoute, 3, MCO_ENTRY(mco_moe_route, launch.dtypes[0], launch.dtypes[1]), mco::PlanMoeRoute)

#define MCO_KERNEL_FILE "op_impl/moe/op_kernel/mco_moe_route_grad.cpp"
#define mco_moe_route_grad MCO_BUILD(mco_moe_route_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(MoeRouteGrad, 1, MCO_ENTRY(mco_moe_route_grad, launch.dtypes[1]), mco::PlanMoeRouteGrad)

#define MCO_KERNEL_FILE "op_impl/moe/op_kernel/mco_moe_load.cpp"
#define mco_moe_load MCO_BUILD(mco_moe_load)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(MoeLoad, 2, MCO_ENTRY(mco_moe_load, launch.dtypes[0]), mco::PlanMoeLoad)

#define MCO_KERNEL_FILE "op_impl/moe/op_kernel/mco_moe_load_grad.cpp"
#define mco_moe_load_grad MCO_BUILD(mco_moe_load_grad)
#include "op_impl/emulator/each_dtype.inc"
MCO_EMULATED(MoeLoadGrad, 1, MCO_ENTRY(mco_moe_load_grad, launch.dtypes[1]), mco::PlanMoeLoadGrad)
