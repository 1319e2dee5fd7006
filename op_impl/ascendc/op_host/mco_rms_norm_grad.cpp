#include "op_host.h"
#include "rms_norm_plan.h"

namespace ops {

class McoRmsNormGrad : public OpDef {
 public:
  explicit McoRmsNormGrad(const char* name) : OpDef(name) {
    this->Input("dy")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("x")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("weight")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Output("dx")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    this->Output("dweight")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    this->Attr("eps").AttrType(REQUIRED).Float();
    mco::op_host::Connect<mco::RmsNormGradSchema>(*this, [](gert::TilingContext* context) {
      context->SetScheduleMode(
          1);  // all cores start together, or SyncAll could deadlock with another stream's
      return mco::op_host::Tile(context, mco::RmsNormGradSchema(), mco::PlanRmsNormGrad);
    });
  }
};

OP_ADD(McoRmsNormGrad);

}  // namespace ops
