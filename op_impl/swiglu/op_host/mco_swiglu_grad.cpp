#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

class McoSwigluGrad : public OpDef {
 public:
  explicit McoSwigluGrad(const char* name) : OpDef(name) {
    this->Input("dy")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("gate")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("up")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Output("dgate")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    this->Output("dup")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    MCO_CONNECT(mco::SwigluGradSchema, mco::PlanSwigluGrad);
  }
};

OP_ADD(McoSwigluGrad);

}  // namespace ops
