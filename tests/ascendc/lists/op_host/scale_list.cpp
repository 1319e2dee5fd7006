// The other style: functions that are registered apart, a plain tiling struct and a templated entry.
#include "register/op_def_registry.h"
#include "scale_list_tiling.h"

struct CompileInfo {
  uint32_t cores;
};

static ge::graphStatus Parse(gert::TilingParseContext* context) {
  const platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
  context->GetCompiledInfo<CompileInfo>()->cores = chip.GetCoreNumAiv();
  return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context) {
  *context->GetTilingData<ScaleListTiling>() = {*context->GetRequiredInputTensor(1)->GetData<int32_t>(),
                                                context->GetCompileInfo<CompileInfo>()->cores};
  ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(),
                        context->GetOptionalInputShape(2) != nullptr);
  return context->SetBlockDim(context->GetIrInputInstanceInfo(0)->GetInstanceNum());
}

IMPL_OP_OPTILING(ScaleList).Tiling(Tile).TilingParse<CompileInfo>(Parse);

namespace ops {

struct ScaleList : OpDef {
  explicit ScaleList(const char* name) : OpDef(name) {
    Input("x").ParamType(DYNAMIC).DataTypeList({ge::DT_FLOAT16, ge::DT_FLOAT});
    Input("factor").DataTypeList({ge::DT_INT32}).ValueDepend(REQUIRED);
    Input("bias").ParamType(OPTIONAL).Follow("x");
    Output("y").ParamType(DYNAMIC).Follow("x");
    Output("facts").DataTypeList({ge::DT_INT32});
    AICore().AddConfig("ascend910b");
  }
};

OP_ADD(ScaleList);

}  // namespace ops
