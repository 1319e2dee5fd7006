#include "op_host.h"
#include "swiglu_quant_plan.h"

namespace ops {

class McoSwigluQuant : public OpDef {
 public:
  explicit McoSwigluQuant(const char* name) : OpDef(name) {
    this->Input("gate")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("up")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("smooth")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Output("q")
        .ParamType(REQUIRED)
        .DataType({ge::DT_INT8, ge::DT_INT8, ge::DT_INT8, ge::DT_INT8, ge::DT_INT8})
        .FormatList({ge::FORMAT_ND});
    this->Output("scale")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_FLOAT})
        .FormatList({ge::FORMAT_ND});
    this->Attr("smoothed").AttrType(REQUIRED).Bool();
    MCO_CONNECT(mco::SwigluQuantSchema, mco::PlanSwigluQuant);
  }
};

OP_ADD(McoSwigluQuant);

}  // namespace ops
