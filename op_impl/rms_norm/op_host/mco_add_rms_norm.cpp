#include "rms_norm_definition.h"

namespace ops {

using McoAddRmsNorm = mco::op_host::RmsNormDefinition<mco::AddRmsNormSchema, /*kGradient=*/false>;

OP_ADD(McoAddRmsNorm);

}  // namespace ops
