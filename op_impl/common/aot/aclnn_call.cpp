// How MindSpore starts an operator on an NPU: it hands pointers to the arguments to a function that knows
// their types, which calls aclnnMco<Name>GetWorkspaceSize.
#include <array>
#include <tuple>

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/aot/unguarded_views.h"

namespace mco {
namespace {

// x86-64 and AArch64 pass up to eight doubles in registers of their own, and every other argument in the next
// 64-bit register or stack slot. So one signature serves all operators; a callee ignores what it lacks.
using Words = std::array<uint64_t, 32>;
using Doubles = std::array<double, 8>;

template <class... Arguments>
int Call(void* function, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

// MindSpore appends the values of one type to one vector. Before 2.10 that may move while it grows, so only
// the pointer to the last value is safe. The others lie just before it.
template <class T>
T ReadAttribute(const std::vector<AttrSpec>& attrs, void* const* pointers, size_t index) {
  size_t last = index;
  ptrdiff_t later = 0;
  for (size_t i = index + 1; i < attrs.size(); ++i) {
    if (attrs[i].type == attrs[index].type) last = i, ++later;
  }
  return static_cast<const T*>(pointers[last])[-later];
}

}  // namespace

int Operator::AclnnGetWorkspaceSize(void* function, const std::vector<void*>& inputs,
                                    const std::vector<void*>& outputs, void* size, void* executor) const {
  Words words{};
  Doubles doubles{};
  size_t word_count = 0, double_count = 0;
  const auto add_pointer = [&](void* pointer) {
    words.at(word_count++) = reinterpret_cast<uint64_t>(pointer);
  };

  const size_t tensors = schema_.inputs.size();
  for (size_t i = 0; i < tensors; ++i) {
    RefuseUnguardedView(schema_.name, inputs[i], schema_.inputs[i].is_list);
    add_pointer(inputs[i]);
  }
  void* const* const attributes = inputs.data() + tensors;
  for (size_t i = 0; i < schema_.attrs.size(); ++i) {
    switch (schema_.attrs[i].type) {
      case AttrType::kBool:
        words.at(word_count++) = ReadAttribute<bool>(schema_.attrs, attributes, i);
        break;
      case AttrType::kInt:
        words.at(word_count++) = ReadAttribute<int64_t>(schema_.attrs, attributes, i);
        break;
      case AttrType::kFloat:
        doubles.at(double_count++) = ReadAttribute<double>(schema_.attrs, attributes, i);
        break;
    }
  }
  for (void* output : outputs) add_pointer(output);
  add_pointer(size);
  add_pointer(executor);
  return std::apply([&](auto... all) { return Call(function, all...); }, std::tuple_cat(words, doubles));
}

}  // namespace mco
