// Stands in for CANN's header of the same name: the part of Ascend C that the kernels use,
// under the vendor's names and signatures, for a host compiler.
#pragma once

#include "ascendc/cast.h"
#include "ascendc/copy.h"
#include "ascendc/elementwise.h"
#include "ascendc/gather.h"
#include "ascendc/language.h"
#include "ascendc/queue.h"
#include "ascendc/reduce.h"
#include "ascendc/sync.h"
#include "ascendc/tiling.h"
