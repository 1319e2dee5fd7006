#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

class McoSwiglu : public OpDef {
 public:
  explicit McoSwiglu(const char* name) : OpDef(name) {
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
    this->Output("y")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    MCO_CONNECT(mco::SwigluSchema, mco::PlanSwiglu);
  }
};

OP_ADD(McoSwiglu);

}  // namespace ops
