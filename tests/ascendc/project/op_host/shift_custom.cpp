// The attribute `second` picks the tiling key, and with it one of the two shifts.
#include "register/op_def_registry.h"
#include "shift_custom_tiling.h"

namespace optiling {

static ge::graphStatus Tile(gert::TilingContext* context) {
  const int64_t length = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
  if (length % 16 != 0) {
    std::printf("the length is %ld\n", length);
    return ge::GRAPH_FAILED;
  }
  const gert::TypedContinuousVector<float>* shifts = context->GetAttrs()->GetListFloat(0);
  ShiftTilingData tiling;
  tiling.set_length(length / (shifts->GetSize() / SHIFTS));
  tiling.set_shifts(const_cast<float*>(shifts->GetData()));
  tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
  context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
  context->SetTilingKey(*context->GetAttrs()->GetBool(1) ? 27 : 1);
  return context->SetBlockDim(*context->GetAttrs()->GetInt(2));
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = {context->GetInputShape(0)->GetShapeSize()};
  return ge::GRAPH_SUCCESS;
}

struct ShiftCustom : OpDef {
  explicit ShiftCustom(const char* name) : OpDef(name) {
    Input("x").ParamType(REQUIRED).DataType({ge::DT_BF16}).Format({ge::FORMAT_ND});
    Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
    Output("copy").ParamType(REQUIRED).Follow("x");
    Attr("shifts").ListFloat();
    Attr("second").AttrType(OPTIONAL).Bool(false);
    Attr("blocks").AttrType(OPTIONAL).Int(1);
    SetInferShape(InferShape);
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
  }
};

OP_ADD(ShiftCustom);

}  // namespace ops
