// Shapes, tensors and attributes, as shape inference and tiling see them.
#pragma once

#include <limits>

#include "graph/types.h"

namespace gert {

class Shape {
 public:
  enum : size_t { kMaxDimNum = 25 };
  enum : int64_t { kInvalidDimValue = std::numeric_limits<int64_t>::min() };

  Shape() = default;
  Shape(std::initializer_list<int64_t> lengths) {
    for (int64_t length : lengths) AppendDim(length);
  }

  size_t GetDimNum() const { return rank_; }
  bool IsScalar() const { return rank_ == 0; }
  int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? lengths_[axis] : kInvalidDimValue; }
  const int64_t& operator[](size_t axis) const { return lengths_[axis]; }
  int64_t& operator[](size_t axis) { return lengths_[axis]; }

  int64_t GetShapeSize() const {
    int64_t size = 1;
    for (size_t axis = 0; axis < rank_; ++axis) size *= lengths_[axis];
    return size;
  }

  void SetScalar() { rank_ = 0; }
  void SetDimNum(size_t rank) { rank_ = rank; }
  Shape& AppendDim(int64_t length) { return SetDim(rank_, length), *this; }

  void SetDim(size_t axis, int64_t length) {
    if (axis >= kMaxDimNum) return;
    lengths_[axis] = length;
    rank_ = std::max(rank_, axis + 1);
  }

  bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && std::equal(lengths_, lengths_ + rank_, other.lengths_);
  }
  bool operator!=(const Shape& other) const { return !(*this == other); }

 private:
  size_t rank_ = 0;
  int64_t lengths_[kMaxDimNum] = {};
};

// Every tensor has the format ND, so it is stored in its own shape.
struct StorageShape {
  const Shape& GetOriginShape() const { return shape; }
  const Shape& GetStorageShape() const { return shape; }
  const Shape& GetShape() const { return shape; }
  Shape& MutableOriginShape() { return shape; }
  Shape& MutableStorageShape() { return shape; }
  bool operator==(const StorageShape& other) const { return shape == other.shape; }
  bool operator!=(const StorageShape& other) const { return shape != other.shape; }

  Shape shape;
};

struct StorageFormat {
  ge::Format GetOriginFormat() const { return ge::FORMAT_ND; }
  ge::Format GetStorageFormat() const { return ge::FORMAT_ND; }
};

struct CompileTimeTensorDesc : StorageFormat {
  ge::DataType GetDataType() const { return dtype; }
  const StorageFormat& GetFormat() const { return *this; }

  ge::DataType dtype = ge::DT_UNDEFINED;
};

struct Tensor : CompileTimeTensorDesc {
  const StorageShape& GetShape() const { return storage; }
  const Shape& GetOriginShape() const { return storage.shape; }
  const Shape& GetStorageShape() const { return storage.shape; }
  int64_t GetShapeSize() const { return storage.shape.GetShapeSize(); }
  size_t GetSize() const { return GetShapeSize() * mco::cann::FactsOf(dtype).bits / 8; }

  // Null unless the operator has declared that it depends on this input's values.
  const void* GetAddr() const { return values.empty() ? nullptr : values.data(); }

  template <class T>
  const T* GetData() const {
    return static_cast<const T*>(GetAddr());
  }

  StorageShape storage;
  std::vector<uint8_t> values;
};

struct ContinuousVector {
  size_t GetSize() const { return size; }
  const void* GetData() const { return bytes.data(); }

  size_t size = 0;
  std::vector<uint8_t> bytes;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
  const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

// Each attribute has the type that the definition gave it, so reading it as another gives nonsense.
struct RuntimeAttrs {
  template <class T>
  const T* GetAttrPointer(size_t index) const {
    return index < values.size() ? static_cast<const T*>(values[index].get()) : nullptr;
  }

  size_t GetAttrNum() const { return values.size(); }
  const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
  const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
  const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
  const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }

  const TypedContinuousVector<int64_t>* GetListInt(size_t index) const {
    return GetAttrPointer<TypedContinuousVector<int64_t>>(index);
  }
  const TypedContinuousVector<float>* GetListFloat(size_t index) const {
    return GetAttrPointer<TypedContinuousVector<float>>(index);
  }

  std::vector<std::shared_ptr<const void>> values;
};

template <class T>
struct Range {
  T* GetMin() const { return least; }
  T* GetMax() const { return most; }

  T* least;
  T* most;
};

}  // namespace gert
