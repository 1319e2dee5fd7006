#include "op_impl/lookup/cpu/lookup.h"

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {

template <>
void WidenRow<kIsa>(const void* table, Element element, int64_t offset, int64_t count, float* to) {
  WithElement(element, [&](auto t) {
    const auto* from = static_cast<const decltype(t)*>(table) + offset;
    ForLanes(count, [&](int64_t i, auto lanes) MCO_LAMBDA { Store(to + i, Load(from + i, lanes), lanes); });
  });
}

}  // namespace mco
