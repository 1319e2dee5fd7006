#include "rms_norm_definition.h"

namespace ops {

using McoAddRmsNormGrad = mco::op_host::RmsNormDefinition<mco::AddRmsNormGradSchema, /*kGradient=*/true>;

OP_ADD(McoAddRmsNormGrad);

}  // namespace ops
