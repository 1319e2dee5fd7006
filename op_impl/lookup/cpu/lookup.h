// The interface between the lookup's launcher and its SIMD body.
#pragma once

#include "op_impl/common/cpu/element.h"
#include "op_impl/common/cpu/settings.h"

namespace mco {

// Copies `count` elements of the table, from `offset` on.
template <Isa>
void WidenRow(const void* table, Element element, int64_t offset, int64_t count, float* to);

}  // namespace mco
