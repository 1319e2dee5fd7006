#include "rms_norm_definition.h"

namespace ops {

using McoRmsNorm = mco::op_host::RmsNormDefinition<mco::RmsNormSchema, /*kGradient=*/false>;

OP_ADD(McoRmsNorm);

}  // namespace ops
