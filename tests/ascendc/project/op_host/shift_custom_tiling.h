// Tiling data in the macro style: CANN's build generates the kernel's struct from this.
#include "register/tilingdata_base.h"

namespace optiling {
constexpr uint32_t SHIFTS = 2;

BEGIN_TILING_DATA_DEF(ShiftTilingData)
TILING_DATA_FIELD_DEF(uint32_t, length);
TILING_DATA_FIELD_DEF_ARR(float, SHIFTS, shifts);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(ShiftCustom, ShiftTilingData)
}  // namespace optiling
