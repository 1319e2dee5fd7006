// Making and destroying the arguments of an aclnn function.
#include <functional>
#include <numeric>

#include "tensor.h"

namespace stand_in {

struct Constant : Object {
  explicit Constant(std::string text) : json(std::move(text)) {}
  std::string Describe() const override { return json; }

  std::string json;
};

// The caller frees the copy with delete[].
int HandOut(const Lengths& lengths, int64_t** copy, uint64_t* count) {
  *count = lengths.size();
  *copy = new int64_t[*count];
  return std::copy(lengths.begin(), lengths.end(), *copy), 0;
}

extern "C" {

size_t aclDataTypeSize(int dtype) {
  const size_t sizes[] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1};
  return dtype == 27 ? 2 : dtype >= 0 && dtype <= 12 ? sizes[dtype] : 0;
}

Object* aclCreateTensor(const int64_t* shape, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t offset, int format, const int64_t* stored_shape, uint64_t stored_rank,
                        void* data) {
  if ((rank && !shape) || (stored_rank && !stored_shape)) return nullptr;
  auto* const tensor = new Tensor;
  tensor->shape.assign(shape, shape + rank);
  tensor->strides.assign(rank, 1);
  for (size_t axis = rank; axis-- > 1;) tensor->strides[axis - 1] = tensor->strides[axis] * shape[axis];
  if (strides) tensor->strides.assign(strides, strides + rank);
  tensor->stored = std::accumulate(stored_shape, stored_shape + stored_rank, int64_t{1}, std::multiplies<>());
  tensor->offset = offset, tensor->dtype = dtype, tensor->format = format, tensor->storage->data = data;
  return tensor;
}

Object* aclCreateTensorList(Tensor* const* tensors, uint64_t count) {
  auto* const list = new TensorList;
  list->tensors.assign(tensors, tensors + count);
  return list;
}

Object* aclCreateScalar(void* value, int dtype) {
  return value ? new Constant(HostJson(value, aclDataTypeSize(dtype), dtype)) : nullptr;
}

Object* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return new Constant(Json(Lengths(values, values + count)));
}

int aclGetViewShape(const Tensor* tensor, int64_t** shape, uint64_t* rank) {
  return HandOut(tensor->shape, shape, rank);
}

int aclGetViewStrides(const Tensor* tensor, int64_t** strides, uint64_t* rank) {
  return HandOut(tensor->strides, strides, rank);
}

int aclGetViewOffset(const Tensor* tensor, int64_t* offset) { return *offset = tensor->offset, 0; }

int aclGetTensorListSize(const TensorList* list, uint64_t* count) { return *count = list->tensors.size(), 0; }

// aclTensorList::GetData() const
Tensor* const* _ZNK13aclTensorList7GetDataEv(const TensorList* list) { return list->tensors.data(); }

int aclDestroyTensor(Tensor* tensor) {
  if (tensor) tensor->storage->destroyed = true;
  return delete tensor, 0;
}

int aclDestroyTensorList(TensorList* list) {
  if (!list) return 0;
  for (Tensor* tensor : list->tensors) aclDestroyTensor(tensor);
  return delete list, 0;
}

int aclDestroyScalar(Object* object) { return delete object, 0; }
int aclDestroyIntArray(Object* object) { return delete object, 0; }

}  // extern "C"

}  // namespace stand_in
