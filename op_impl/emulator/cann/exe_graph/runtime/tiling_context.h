// What CANN hands to an operator's shape inference and tiling.
#pragma once

#include "exe_graph/runtime/tensor.h"
#include "tiling/platform/platform_ascendc.h"

namespace gert {

class TilingData {
 public:
  void* GetData() { return bytes_.data(); }
  const void* GetData() const { return bytes_.data(); }
  size_t GetCapacity() const { return bytes_.size(); }
  size_t GetDataSize() const { return size_; }
  void SetDataSize(size_t size) { size_ = size; }

  template <class T>
  ge::graphStatus Append(const T* values, size_t count) {
    if (size_ + count * sizeof(T) > bytes_.size()) return ge::GRAPH_FAILED;
    std::memcpy(&bytes_[size_], values, count * sizeof(T));
    return size_ += count * sizeof(T), ge::GRAPH_SUCCESS;
  }

  template <class T>
  ge::graphStatus Append(const T& value) {
    return Append(&value, 1);
  }

 private:
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(1 << 18);
  size_t size_ = 0;
};

// Which of a call's tensors belong to one parameter: none if it is left out, and several for a list.
struct AnchorInstanceInfo {
  size_t GetInstanceStart() const { return start; }
  size_t GetInstanceNum() const { return count; }

  size_t start;
  size_t count;
};

}  // namespace gert

namespace mco {
namespace cann {

template <class Items>
auto ItemAt(Items& items, size_t index) -> decltype(&items[0]) {
  return index < items.size() ? &items[index] : nullptr;
}

// A call's inputs, or its outputs.
struct Tensors {
  gert::Tensor* At(size_t index) { return ItemAt(all, index); }

  gert::Tensor* Of(size_t parameter, size_t index) {
    const gert::AnchorInstanceInfo* place = ItemAt(places, parameter);
    return place && index < place->count ? At(place->start + index) : nullptr;
  }

  void Add(const std::vector<gert::Tensor>& tensors) {
    places.push_back({all.size(), tensors.size()});
    all.insert(all.end(), tensors.begin(), tensors.end());
  }

  std::vector<gert::Tensor> all;
  std::vector<gert::AnchorInstanceInfo> places;
};

// One call of an operator: its arguments, and what tiling makes of them.
struct Call {
  std::string type;
  Tensors inputs, outputs;
  gert::RuntimeAttrs attrs;
  std::shared_ptr<void> compile_info;
  gert::TilingData tiling;
  std::vector<size_t> workspaces = std::vector<size_t>(16);
  size_t workspace_count = 0;
  uint64_t key = 0;
  uint32_t blocks = 0, schedule_mode = 0;
};

}  // namespace cann
}  // namespace mco

// An index counts the tensors that are there. The other three forms take the definition's index.
#define MCO_INPUT_GETTERS(Type, Name, view)                                                           \
  Type GetInput##Name(size_t index) const { return view(call_.inputs.At(index)); }                    \
  Type GetDynamicInput##Name(size_t parameter, size_t index) const {                                  \
    return view(call_.inputs.Of(parameter, index));                                                   \
  }                                                                                                   \
  Type GetOptionalInput##Name(size_t parameter) const { return view(call_.inputs.Of(parameter, 0)); } \
  Type GetRequiredInput##Name(size_t parameter) const { return view(call_.inputs.Of(parameter, 0)); }

namespace gert {

class ExtendedKernelContext {
 public:
  explicit ExtendedKernelContext(mco::cann::Call& call) : call_(call) {}

  const char* GetNodeName() const { return call_.type.c_str(); }
  const char* GetNodeType() const { return call_.type.c_str(); }
  const RuntimeAttrs* GetAttrs() const { return &call_.attrs; }
  size_t GetComputeNodeInputNum() const { return call_.inputs.all.size(); }
  size_t GetComputeNodeOutputNum() const { return call_.outputs.all.size(); }

  MCO_INPUT_GETTERS(const CompileTimeTensorDesc*, Desc, )
  const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return call_.outputs.At(index); }

  const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t parameter) const {
    return mco::cann::ItemAt(call_.inputs.places, parameter);
  }
  const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t parameter) const {
    return mco::cann::ItemAt(call_.outputs.places, parameter);
  }

  // The same facts under the names that CANN's ComputeNodeInfo gives them.
  const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
  size_t GetInputsNum() const { return GetComputeNodeInputNum(); }
  size_t GetOutputsNum() const { return GetComputeNodeOutputNum(); }
  size_t GetIrInputsNum() const { return call_.inputs.places.size(); }
  const AnchorInstanceInfo* GetInputInstanceInfo(size_t index) const { return GetIrInputInstanceInfo(index); }
  const AnchorInstanceInfo* GetOutputInstanceInfo(size_t index) const {
    return GetIrOutputInstanceInfo(index);
  }

 protected:
  mco::cann::Call& call_;
};

using ComputeNodeInfo = ExtendedKernelContext;

class InferShapeContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  MCO_INPUT_GETTERS(const Shape*, Shape, ShapeOf)
  MCO_INPUT_GETTERS(const Tensor*, Tensor, )
  Shape* GetOutputShape(size_t index) { return ShapeOf(call_.outputs.At(index)); }

 private:
  static Shape* ShapeOf(Tensor* tensor) { return tensor ? &tensor->storage.shape : nullptr; }
};

class InferDataTypeContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  MCO_INPUT_GETTERS(ge::DataType, DataType, DTypeOf)
  ge::DataType GetOutputDataType(size_t index) const { return DTypeOf(call_.outputs.At(index)); }

  ge::graphStatus SetOutputDataType(size_t index, ge::DataType dtype) {
    Tensor* output = call_.outputs.At(index);
    return output ? (output->dtype = dtype, ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
  }

 private:
  static ge::DataType DTypeOf(Tensor* tensor) { return tensor ? tensor->dtype : ge::DT_UNDEFINED; }
};

// For graphs of unknown shapes. A function that takes one compiles, and never runs.
struct InferShapeRangeContext : ExtendedKernelContext {
  const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
  Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};

class TilingParseContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  fe::PlatFormInfos* GetPlatformInfo() const { return &fe::PlatFormInfos::Current(); }

  template <class T>
  T* GetCompiledInfo() {
    return static_cast<T*>(call_.compile_info.get());
  }
};

class TilingContext : public ExtendedKernelContext {
 public:
  using ExtendedKernelContext::ExtendedKernelContext;

  MCO_INPUT_GETTERS(const StorageShape*, Shape, ShapeOf)
  MCO_INPUT_GETTERS(const Tensor*, Tensor, )
  const StorageShape* GetOutputShape(size_t index) const { return ShapeOf(call_.outputs.At(index)); }
  fe::PlatFormInfos* GetPlatformInfo() const { return &fe::PlatFormInfos::Current(); }
  int32_t GetDeterministic() const { return 0; }

  template <class T = void>
  const T* GetCompileInfo() const {
    return static_cast<const T*>(call_.compile_info.get());
  }

  TilingData* GetRawTilingData() { return &call_.tiling; }

  template <class T>
  T* GetTilingData() {
    if (sizeof(T) > call_.tiling.GetCapacity()) return nullptr;
    call_.tiling.SetDataSize(sizeof(T));
    return static_cast<T*>(call_.tiling.GetData());
  }

  size_t* GetWorkspaceSizes(size_t count) {
    call_.workspace_count = count;
    return count <= call_.workspaces.size() ? call_.workspaces.data() : nullptr;
  }

  size_t GetWorkspaceNum() const { return call_.workspace_count; }
  uint64_t GetTilingKey() const { return call_.key; }
  uint32_t GetBlockDim() const { return call_.blocks; }
  uint32_t GetScheduleMode() const { return call_.schedule_mode; }
  ge::graphStatus SetTilingKey(uint64_t key) { return call_.key = key, ge::GRAPH_SUCCESS; }
  ge::graphStatus SetBlockDim(uint32_t blocks) { return call_.blocks = blocks, ge::GRAPH_SUCCESS; }
  ge::graphStatus SetSimdNumBlocks(uint32_t blocks) { return SetBlockDim(blocks); }
  ge::graphStatus SetScheduleMode(uint32_t mode) { return call_.schedule_mode = mode, ge::GRAPH_SUCCESS; }

  // These two do nothing on Atlas A2 in a call outside a graph.
  ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }
  ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }

 private:
  static const StorageShape* ShapeOf(Tensor* tensor) { return tensor ? &tensor->storage : nullptr; }
};

}  // namespace gert

#undef MCO_INPUT_GETTERS
