#pragma once

#include "common.h"

namespace mco {

// gate = gate / (1 + exp(-gate)), which is 0, not NaN, where exp overflows.
__aicore__ inline void Silu(const LocalTensor<float>& gate, const LocalTensor<float>& work, uint32_t count) {
  AscendC::Muls(work, gate, -1.0f, count);
  AscendC::Exp(work, work, count);
  AscendC::Adds(work, work, 1.0f, count);
  AscendC::Div(gate, gate, work, count);
}

}  // namespace mco
