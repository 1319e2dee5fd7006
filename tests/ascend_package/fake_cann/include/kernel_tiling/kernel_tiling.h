// The kernels run under the emulator with the tiling that op_host writes, so both need one struct.
#include "../../../../../op_impl/emulator/include/kernel_tiling/kernel_tiling.h"
