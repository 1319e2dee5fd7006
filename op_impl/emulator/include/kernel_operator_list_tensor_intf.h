// Stands in for CANN's header of the same name. op_impl/emulator/tensor_list.h describes what it reads.
#pragma once

#include "ascendc/tensor.h"

namespace AscendC {

template <class T>
class TensorDesc {
 public:
  // Where GetDesc is to put the lengths.
  void SetShapeAddr(uint64_t* lengths) { lengths_ = lengths; }

  uint64_t GetDim() { return rank_; }
  uint64_t GetIndex() { return index_; }
  T* GetDataPtr() { return data_; }

  uint64_t GetShape(uint32_t axis, emu::Site site = emu::Here()) {
    emu::RequireRange(site, "the axis", axis, 0, int64_t{rank_} - 1);
    return lengths_[axis];
  }

  GlobalTensor<T> GetDataObj() {
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < rank_; ++axis) count *= lengths_[axis];
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data_, count);
    return tensor;
  }

 private:
  friend class ListTensorDesc;

  uint64_t* lengths_ = nullptr;
  uint32_t rank_ = 0;
  uint32_t index_ = 0;
  T* data_ = nullptr;
};

class ListTensorDesc {
 public:
  ListTensorDesc() = default;
  ListTensorDesc(void* list, uint32_t = UINT32_MAX, uint32_t = UINT32_MAX) { Init(list); }

  void Init(void* list, uint32_t = UINT32_MAX, uint32_t = UINT32_MAX) {
    const auto* words = static_cast<const uint64_t*>(list);
    shapes_ = words + 1;
    addresses_ = words + *words / sizeof(uint64_t);
    size_ = 0;
    for (const uint64_t* shape = shapes_; shape < addresses_; shape = After(shape)) ++size_;
  }

  uint32_t GetSize() { return size_; }

  template <class T>
  T* GetDataPtr(uint32_t index, emu::Site site = emu::Here()) {
    emu::RequireRange(site, "the index in the list", index, 0, int64_t{size_} - 1);
    return reinterpret_cast<T*>(addresses_[index]);
  }

  template <class T>
  void GetDesc(TensorDesc<T>& desc, uint32_t index, emu::Site site = emu::Here()) {
    if (!desc.lengths_)
      emu::Fail(site, emu::Rule::kBounds, "GetDesc needs room for the shape, from SetShapeAddr");
    desc.data_ = GetDataPtr<T>(index, site);
    desc.index_ = index;
    const uint64_t* shape = shapes_;
    while (index-- > 0) shape = After(shape);
    desc.rank_ = static_cast<uint32_t>(*shape);
    std::copy(shape + 1, After(shape), desc.lengths_);
  }

 private:
  static const uint64_t* After(const uint64_t* shape) { return shape + 1 + static_cast<uint32_t>(*shape); }

  const uint64_t* shapes_ = nullptr;
  const uint64_t* addresses_ = nullptr;
  uint32_t size_ = 0;
};

}  // namespace AscendC
