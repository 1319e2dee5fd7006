// The logging and checking macros of CANN's operator libraries. Only errors are printed.
#pragma once

#include <cstdio>
#include <iostream>
#include <sstream>

#include "base/err_msg.h"
#include "exe_graph/runtime/tiling_context.h"
#include "toolchain/slog.h"

namespace Ops {
namespace Base {

inline std::string ToString(ge::DataType dtype) { return ge::TypeUtils::DataTypeToSerialString(dtype); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }

inline std::string ToString(const gert::Shape& shape) {
  std::string text;
  for (size_t axis = 0; axis < shape.GetDimNum(); ++axis)
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  return "[" + text + "]";
}

}  // namespace Base
}  // namespace Ops

namespace mco {
namespace cann {

template <class Operator, class... Parts>
void LogInvalid(const char* what, const Operator&, const Parts&... parts) {
  std::cerr << "invalid " << what;
  (void)std::initializer_list<bool>{(std::cerr << ": " << parts, true)...};
  std::cerr << '\n';
}

}  // namespace cann
}  // namespace mco

#define OP_LOGD(...) (void)0
#define OP_LOGI(...) (void)0
#define OP_LOGW(...) (void)0
#define OP_LOGE(name, ...) (std::fprintf(stderr, __VA_ARGS__), (void)std::fputc('\n', stderr))
#define D_OP_LOGD OP_LOGD
#define D_OP_LOGI OP_LOGI
#define D_OP_LOGW OP_LOGW
#define D_OP_LOGE OP_LOGE
#define OP_LOGE_WITHOUT_REPORT OP_LOGE

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define OP_CHECK_IF(condition, log, action) \
  do {                                      \
    if (condition) {                        \
      log;                                  \
      action;                               \
    }                                       \
  } while (false)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
  OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), return ge::GRAPH_FAILED)

#define OP_LOGE_FOR_INVALID_DTYPE(...) ::mco::cann::LogInvalid("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_FORMAT(...) ::mco::cann::LogInvalid("format", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_FORMAT_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_FORMATS_WITH_REASON OP_LOGE_FOR_INVALID_FORMAT
#define OP_LOGE_FOR_INVALID_SHAPE(...) ::mco::cann::LogInvalid("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPEDIM(...) ::mco::cann::LogInvalid("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPEDIMS_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM
#define OP_LOGE_FOR_INVALID_SHAPESIZE(...) ::mco::cann::LogInvalid("size", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPESIZE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_SHAPESIZES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPESIZE
#define OP_LOGE_FOR_INVALID_VALUE(...) ::mco::cann::LogInvalid("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
