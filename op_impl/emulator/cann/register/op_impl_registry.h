// An operator's functions, whether its OpDef names them or IMPL_OP_OPTILING and IMPL_OP_INFERSHAPE do.
#pragma once

#include <functional>
#include <set>

#include "exe_graph/runtime/tiling_context.h"

namespace mco {
namespace cann {

template <class Context>
using Function = ge::graphStatus (*)(Context*);

struct Functions {
  static Functions& Of(const std::string& type) {
    static std::map<std::string, Functions> all;
    return all[type];
  }

  Functions& InferShape(Function<gert::InferShapeContext> function) { return infer_shape = function, *this; }
  Functions& InferShapeRange(Function<gert::InferShapeRangeContext>) { return *this; }
  Functions& InferDataType(Function<gert::InferDataTypeContext> function) {
    return infer_dtype = function, *this;
  }
  Functions& Tiling(Function<gert::TilingContext> function, size_t = 0) { return tile = function, *this; }

  template <class CompileInfo>
  Functions& TilingParse(Function<gert::TilingParseContext> function) {
    make_compile_info = []() -> std::shared_ptr<void> { return std::make_shared<CompileInfo>(); };
    return parse = function, *this;
  }

  Functions& InputsDataDependency(std::initializer_list<int32_t> inputs) {
    return valued.insert(inputs), *this;
  }
  Functions& TilingInputsDataDependency(std::initializer_list<int32_t> inputs) {
    return InputsDataDependency(inputs);
  }

  Function<gert::InferShapeContext> infer_shape = nullptr;
  Function<gert::InferDataTypeContext> infer_dtype = nullptr;
  Function<gert::TilingParseContext> parse = nullptr;
  Function<gert::TilingContext> tile = nullptr;
  std::shared_ptr<void> (*make_compile_info)() = nullptr;
  std::set<int32_t> valued;  // the inputs whose values the functions read
};

}  // namespace cann
}  // namespace mco

#define MCO_CANN_PASTE(a, b) a##b
#define MCO_CANN_NAMED(prefix, number) MCO_CANN_PASTE(prefix, number)
#define IMPL_OP(Type)                                                                                    \
  static const ::mco::cann::Functions& MCO_CANN_NAMED(kFunctions, __COUNTER__) __attribute__((unused)) = \
      ::mco::cann::Functions::Of(#Type)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
