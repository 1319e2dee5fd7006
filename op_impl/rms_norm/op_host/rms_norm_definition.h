// What the four RMSNorm definitions share: every tensor has x's dtype, but the weight may be float32.
#pragma once

#include "op_host.h"
#include "rms_norm_plan.h"

namespace mco {
namespace op_host {

inline std::vector<ge::DataType> RmsNormDTypes(const std::string& tensor) {
  if (tensor == "weight" || tensor == "dweight") {
    return {ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16};
  }
  return {ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16};
}

template <Schema (*kSchema)(), bool kGradient>
class RmsNormDefinition : public ops::OpDef {
 public:
  explicit RmsNormDefinition(const char* name) : OpDef(name) {
    const Schema schema = kSchema();
    for (const char* input : schema.inputs) {
      Input(input)
          .ParamType(ops::REQUIRED)
          .DataType(RmsNormDTypes(input))
          .FormatList({ge::FORMAT_ND})
          .AutoContiguous();
    }
    for (const char* output : schema.outputs) {
      Output(output).ParamType(ops::REQUIRED).DataType(RmsNormDTypes(output)).FormatList({ge::FORMAT_ND});
    }
    Attr("eps").AttrType(ops::REQUIRED).Float();
    Connect<kSchema>(*this, [](gert::TilingContext* context) {
      // All cores start together, or the gradient's SyncAll could deadlock with another stream's.
      if (kGradient) context->SetScheduleMode(1);
      return Tile(context, kSchema(), kGradient ? PlanRmsNormGrad : PlanRmsNorm);
    });
  }
};

}  // namespace op_host
}  // namespace mco
