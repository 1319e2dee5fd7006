// What the functions of the vendor's library share.
#pragma once

#include "ascendc/library.h"
#include "op_impl/emulator/vector/lanes.h"

namespace mco::emulator {

// Checks the scratch against the call's operands, and leaves it undefined.
void UseScratch(const VectorCall& call, const Scratch& scratch, int64_t least_bytes,
                const std::vector<LocalOperand>& operands);

// Each of a function's instructions but the last, which carries all the arithmetic, costs only its start.
void StartInstructions(const VectorCall& call, int64_t count);

}  // namespace mco::emulator
