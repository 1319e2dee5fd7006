// The kernels run under the emulator with the tiling that op_host writes, so both need the same structs.
#include "../../include/kernel_tiling/kernel_tiling.h"
