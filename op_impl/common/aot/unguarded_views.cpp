#include "op_impl/common/aot/unguarded_views.h"

#include <dlfcn.h>

#include <algorithm>
#include <memory>

#include "op_impl/common/aot/operator.h"

namespace mco {
namespace {

std::atomic<bool> is_guarded{false};

template <class Function>
Function* Find(const char* name) {
  static void* const cann = dlopen("libnnopbase.so", RTLD_LAZY);
  void* const function = cann ? dlsym(cann, name) : nullptr;
  if (!function) throw std::runtime_error(std::string("CANN's libnnopbase.so lacks ") + name);
  return reinterpret_cast<Function*>(function);
}

template <class... Results>
void Ask(const char* function, const void* object, Results*... results) {
  if (Find<int(const void*, Results*...)>(function)(object, results...) != 0)
    throw std::runtime_error(std::string(function) + " failed");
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

bool HoldsView(const void* list) {
  uint64_t count = 0;
  Ask("aclGetTensorListSize", list, &count);
  // aclTensorList::GetData() const, of opdev/common_types.h. No C function gives a list's members.
  const void* const* members = Find<const void* const*(const void*)>("_ZNK13aclTensorList7GetDataEv")(list);
  return std::any_of(members, members + count, IsView);
}

}  // namespace

void RefuseUnguardedView(const std::string& operator_name, const void* input, bool is_list) {
  if (is_guarded || !(is_list ? HoldsView(input) : IsView(input))) return;
  throw std::runtime_error(
      operator_name +
      ": an input is a view, and MindSpore would read a later plain tensor with that view's strides. "
      "Call ms_custom_ops.guard_against_views() before the graph first runs.");
}

}  // namespace mco

MCO_EXPORT void mco_admit_views() { mco::is_guarded = true; }
