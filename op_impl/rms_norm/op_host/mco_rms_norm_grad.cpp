#include "rms_norm_definition.h"

namespace ops {

using McoRmsNormGrad = mco::op_host::RmsNormDefinition<mco::RmsNormGradSchema, /*kGradient=*/true>;

OP_ADD(McoRmsNormGrad);

}  // namespace ops
