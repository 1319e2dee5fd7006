// A private header of CANN that some of the vendor's kernels include. They need nothing more from it.
#pragma once

#include "kernel_operator.h"
