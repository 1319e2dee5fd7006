#include "op_impl/residual_add/cpu/residual_add.h"

#include "op_impl/common/cpu/simd/vec.h"

namespace mco {

template <>
void ResidualAddRange<kIsa>(const ResidualAddArgs& args, int64_t begin, int64_t end) {
  WithElement(args.element, [&](auto t) {
    using T = decltype(t);
    const T *a = static_cast<const T*>(args.a) + begin, *b = static_cast<const T*>(args.b) + begin;
    T* y = static_cast<T*>(args.y) + begin;
    ForLanes(end - begin, [&](int64_t i, auto lanes) MCO_LAMBDA {
      Store(y + i, LoadNext(a + i, lanes) + LoadNext(b + i, lanes), lanes);
    });
  });
}

}  // namespace mco
