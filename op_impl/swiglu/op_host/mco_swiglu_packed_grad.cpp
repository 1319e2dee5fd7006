#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

class McoSwigluPackedGrad : public OpDef {
 public:
  explicit McoSwigluPackedGrad(const char* name) : OpDef(name) {
    this->Input("dy")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Input("x")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Output("dx")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    this->Attr("interleaved").AttrType(REQUIRED).Bool();
    MCO_CONNECT(mco::SwigluPackedGradSchema, mco::PlanSwigluPackedGrad);
  }
};

OP_ADD(McoSwigluPackedGrad);

}  // namespace ops
