// Stands in for CANN's header of the same name: the vector part of Ascend C for Atlas A2,
// under the vendor's names and signatures, for a host compiler.
#pragma once

#include "ascendc/cast.h"
#include "ascendc/compare.h"
#include "ascendc/copy.h"
#include "ascendc/debug.h"
#include "ascendc/elementwise.h"
#include "ascendc/gather.h"
#include "ascendc/global.h"
#include "ascendc/intrinsics.h"
#include "ascendc/language.h"
#include "ascendc/library.h"
#include "ascendc/not_emulated.h"
#include "ascendc/queue.h"
#include "ascendc/reduce.h"
#include "ascendc/rows.h"
#include "ascendc/scalar.h"
#include "ascendc/sync.h"
#include "ascendc/tiling.h"
#include "ascendc/transpose.h"
#include "kernel_operator_list_tensor_intf.h"
