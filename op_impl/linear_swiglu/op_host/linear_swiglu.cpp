#include "linear_swiglu_data.h"
#include "linear_swiglu_plan.h"
#include "op_host.h"
#include "tiling/tiling_api.h"

namespace mco {
namespace op_host {

// The plan picks the tile and its way through L1. CANN's own planner fills in the rest.
inline TCubeTiling PlanCube(const LinearSwigluTiling& t, ge::DataType dtype,
                            const platform_ascendc::PlatformAscendC& chip) {
  namespace mm = matmul_tiling;
  const mm::DataType type = dtype == ge::DT_FLOAT     ? mm::DataType::DT_FLOAT
                            : dtype == ge::DT_FLOAT16 ? mm::DataType::DT_FLOAT16
                                                      : mm::DataType::DT_BF16;
  const int32_t hidden = static_cast<int32_t>(std::max<int64_t>(t.hidden, 1));
  mm::MatmulApiTiling planner(chip);
  planner.SetAType(mm::TPosition::GM, mm::CubeFormat::ND, type);
  planner.SetBType(mm::TPosition::GM, mm::CubeFormat::ND, type, true);
  planner.SetCType(mm::TPosition::GM, mm::CubeFormat::ND, mm::DataType::DT_FLOAT);
  planner.SetOrgShape(t.tile_rows, t.pitch, hidden);
  planner.SetShape(t.tile_rows, t.tile_columns, hidden);
  planner.SetFixSplit(t.tile_rows, t.tile_columns, -1);
  planner.SetBufferSpace(-1, -1, -1);
  TCubeTiling cube;
  if (planner.GetTiling(cube) == -1) throw std::runtime_error("CANN found no Matmul tiling");
  linear_swiglu_plan::StageInL1(cube, t, dtype == ge::DT_FLOAT ? 4 : 2);
  return cube;
}

inline ge::graphStatus TileLinearSwiglu(gert::TilingContext* context) {
  const Schema schema = LinearSwigluSchema();
  if (Tile(context, schema, PlanLinearSwiglu) != ge::GRAPH_SUCCESS) return ge::GRAPH_FAILED;
  return Guarded(schema, [&] {
    const LinearSwigluTiling plan = Present(context->GetTilingData<LinearSwigluTiling>());
    const platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
    Present(context->GetTilingData<LinearSwigluData>()) = {
        plan, PlanCube(plan, context->GetInputDesc(0)->GetDataType(), chip)};
    context->SetBlockDim(plan.cubes);  // a mixed kernel is launched by cube cores
  });
}

}  // namespace op_host
}  // namespace mco

namespace ops {

using McoLinearSwiglu = mco::op_host::Definition<mco::LinearSwigluSchema, mco::op_host::TileLinearSwiglu>;
OP_ADD(McoLinearSwiglu);

}  // namespace ops
