// CANN's aclTensor and aclTensorList.
#pragma once

#include <memory>

#include "link.h"

namespace stand_in {

using Lengths = std::vector<int64_t>;

struct Storage {
  void* data = nullptr;
  bool destroyed = false;  // with its aclTensor
};

struct Tensor : Object {
  std::string Describe() const override {
    return R"({"address": )" + Json(static_cast<char*>(storage->data) - DeviceMemory()) + R"(, "dtype": )" +
           Json(dtype) + R"(, "format": )" + Json(format) + R"(, "shape": )" + Json(shape) +
           R"(, "strides": )" + Json(strides) + R"(, "offset": )" + Json(offset) + "}";
  }

  Lengths shape, strides;  // no strides: contiguous
  int64_t offset = 0;
  int64_t stored = 0;  // elements in the storage
  int dtype, format;
  std::shared_ptr<Storage> storage = std::make_shared<Storage>();
};

struct TensorList : Object {
  std::string Describe() const override {
    std::vector<std::string> items;
    for (const Tensor* tensor : tensors) items.push_back(tensor ? tensor->Describe() : "null");
    return Json(items);
  }

  std::vector<Tensor*> tensors;
};

}  // namespace stand_in
