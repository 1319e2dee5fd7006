#include "op_host.h"
#include "swiglu_plan.h"

namespace ops {

class McoSwigluPacked : public OpDef {
 public:
  explicit McoSwigluPacked(const char* name) : OpDef(name) {
    this->Input("x")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND})
        .AutoContiguous();
    this->Output("y")
        .ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT, ge::DT_FLOAT16, ge::DT_BF16})
        .FormatList({ge::FORMAT_ND});
    this->Attr("interleaved").AttrType(REQUIRED).Bool();
    MCO_CONNECT(mco::SwigluPackedSchema, mco::PlanSwigluPacked);
  }
};

OP_ADD(McoSwigluPacked);

}  // namespace ops
