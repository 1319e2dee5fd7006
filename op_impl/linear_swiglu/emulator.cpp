#include "op_impl/emulator/launch.h"
#include "tiling/linear_swiglu_plan.h"

#define DTYPE_X MCO_DTYPE

#define MCO_KERNEL_FILE "op_impl/linear_swiglu/op_kernel/mco_linear_swiglu.cpp"
#define mco_linear_swiglu MCO_BUILD(mco_linear_swiglu)
#include "op_impl/emulator/each_dtype.inc"

namespace mco {
namespace {

// Adds the cube's tiling, with the shapes that op_host gives CANN's planner.
Plan<LinearSwigluData> PlanWithCube(const Shapes& in, const DTypes& dtypes, const Attrs& attrs,
                                    const Platform& platform) {
  const Plan<LinearSwigluTiling> plan = PlanLinearSwiglu(in, dtypes, attrs, platform);
  const LinearSwigluTiling& t = plan.tiling;
  TCubeTiling cube;
  cube.N = t.pitch;
  cube.singleCoreM = cube.baseM = t.tile_rows;
  cube.singleCoreN = cube.baseN = t.tile_columns;
  cube.singleCoreK = cube.Ka = cube.Kb = static_cast<int32_t>(std::max<int64_t>(t.hidden, 1));
  linear_swiglu_plan::StageInL1(cube, t, ElementBytes(dtypes[0]));
  return {plan, {t, cube}};
}

}  // namespace
}  // namespace mco

MCO_OPERATOR(LinearSwiglu, 1, [](const mco::Launch& launch) {
  mco::emulator::LaunchKernel(launch, mco::LinearSwigluSchema(),
                              MCO_ENTRY(mco_linear_swiglu, launch.dtypes[0]), mco::PlanWithCube);
})
