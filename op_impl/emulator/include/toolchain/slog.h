// Some projects share a logging header between their host code and their kernels.
#pragma once

#include "op_impl/emulator/cann/toolchain/slog.h"
