#include "op_impl/common/aot/unguarded_views.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "op_impl/common/aot/operator.h"

namespace mco {
namespace {

std::atomic<bool> is_guarded{false};

template <class... Results>
void Ask(const char* function, const void* tensor, Results*... results) {
  static void* const cann = dlopen("libnnopbase.so", RTLD_LAZY);
  const auto call =
      reinterpret_cast<int (*)(const void*, Results*...)>(cann ? dlsym(cann, function) : nullptr);
  if (!call || call(tensor, results...) != 0) throw std::runtime_error(std::string(function) + " failed");
}

Shape AskForLengths(const char* function, const void* tensor) {
  int64_t* values = nullptr;
  uint64_t count = 0;
  Ask(function, tensor, &values, &count);
  const std::unique_ptr<int64_t[]> owner(values);
  return Shape(values, values + count);
}

bool IsView(const void* tensor) {
  const Shape shape = AskForLengths("aclGetViewShape", tensor);
  const Shape strides = AskForLengths("aclGetViewStrides", tensor);
  if (ElementCount(shape) == 0) return false;
  int64_t offset = 0, plain_stride = 1;
  Ask("aclGetViewOffset", tensor, &offset);
  for (size_t axis = std::min(shape.size(), strides.size()); axis-- > 0; plain_stride *= shape[axis]) {
    if (shape[axis] > 1 && strides[axis] != plain_stride) return true;
  }
  return offset != 0;
}

}  // namespace

void RefuseUnguardedView(const std::string& operator_name, const void* tensor) {
  if (is_guarded || !IsView(tensor)) return;
  throw std::runtime_error(
      operator_name +
      ": an input is a view, and MindSpore would read this graph's later inputs with that view's strides. "
      "Call ms_custom_ops.guard_against_views() before the graph first runs, or give it x.clone().");
}

}  // namespace mco

MCO_EXPORT void mco_admit_views() { mco::is_guarded = true; }
