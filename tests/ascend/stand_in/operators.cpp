// CANN's two ways to launch an operator: aclnn, in two stages around an executor, and the older aclop.
#include "link.h"

namespace stand_in {

using Lengths = std::vector<int64_t>;

struct Constant : Object {
  explicit Constant(std::string text) : json(std::move(text)) {}
  std::string Describe() const override { return json; }

  std::string json;
};

struct Tensor : Object {
  std::string Describe() const override {
    return R"({"address": )" + Json(static_cast<char*>(data) - DeviceMemory()) + R"(, "dtype": )" +
           Json(dtype) + R"(, "format": )" + Json(format) + R"(, "shape": )" + Json(shape) +
           R"(, "strides": )" + Json(strides) + R"(, "offset": )" + Json(offset) + "}";
  }

  Lengths shape, strides;  // no strides: contiguous
  int64_t offset = 0;
  int dtype, format;
  void* data = nullptr;
};

struct TensorList : Object {
  ~TensorList() override {
    for (Tensor* tensor : tensors) delete tensor;
  }

  std::string Describe() const override {
    std::vector<std::string> items;
    for (const Tensor* tensor : tensors) items.push_back(tensor ? tensor->Describe() : "null");
    return Json(items);
  }

  std::vector<Tensor*> tensors;
};

// Shapes, strides, offsets and attributes are fixed at the first stage. Only addresses can change later.
struct Executor {
  std::string Call(const char* stage, uint64_t workspace_bytes) const {
    std::vector<std::string> items;
    for (const Argument& each : arguments) items.push_back(each.object ? each.object->Describe() : each.json);
    return R"({"stage": )" + Json(stage) + R"(, "name": )" + Json(name) + R"(, "arguments": )" + Json(items) +
           R"(, "workspace": )" + Json(workspace_bytes) + "}";
  }

  const char* name;
  std::vector<Argument> arguments;
  bool repeatable = false;
};

int Prepare(const char* name, std::vector<Argument> arguments, uint64_t* workspace_bytes,
            Executor** executor) {
  *executor = new Executor{name, std::move(arguments)};
  ++stand_in_plans;
  *workspace_bytes = 0;
  return IsIdle() ? 0 : Request((*executor)->Call("prepare", 0), workspace_bytes);
}

int Launch(uint64_t workspace_bytes, Executor* executor) {
  ++stand_in_launches;
  const int status = IsIdle() ? 0 : Request(executor->Call("launch", workspace_bytes));
  if (!executor->repeatable) delete executor;
  return status;
}

struct Description : Tensor {
  bool on_host = false;
};

struct Buffer {
  void* data;
  size_t bytes;
};

struct Attributes {
  int Set(const char* name, const std::string& json) {
    pairs.push_back("[" + Json(name) + ", " + json + "]");
    return 0;
  }

  std::vector<std::string> pairs;
};

std::string Describe(int count, Description* const* descriptions, Buffer* const* buffers) {
  std::vector<std::string> items;
  for (int i = 0; i < count; ++i) {
    Description& tensor = *descriptions[i];
    tensor.data = buffers[i]->data;
    items.push_back(tensor.dtype < 0 ? "null"
                    : tensor.on_host ? HostJson(tensor.data, buffers[i]->bytes, tensor.dtype, tensor.shape)
                                     : tensor.Describe());
  }
  return Json(items);
}

extern "C" {

size_t aclDataTypeSize(int dtype) {
  const size_t sizes[] = {4, 2, 1, 4, 1, 0, 2, 2, 4, 8, 8, 8, 1};
  return dtype == 27 ? 2 : dtype >= 0 && dtype <= 12 ? sizes[dtype] : 0;
}

Object* aclCreateTensor(const int64_t* shape, uint64_t rank, int dtype, const int64_t* strides,
                        int64_t offset, int format, const int64_t*, uint64_t, void* data) {
  auto* const tensor = new Tensor;
  tensor->shape.assign(shape, shape + rank);
  tensor->strides.assign(strides, strides + rank);
  tensor->offset = offset, tensor->dtype = dtype, tensor->format = format, tensor->data = data;
  return tensor;
}

Object* aclCreateTensorList(Tensor* const* tensors, uint64_t count) {
  auto* const list = new TensorList;
  list->tensors.assign(tensors, tensors + count);
  return list;
}

Object* aclCreateScalar(void* value, int dtype) {
  return new Constant(HostJson(value, aclDataTypeSize(dtype), dtype));
}

Object* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return new Constant(Json(Lengths(values, values + count)));
}

int aclDestroyTensor(Object* object) { return delete object, 0; }
int aclDestroyTensorList(Object* object) { return delete object, 0; }
int aclDestroyScalar(Object* object) { return delete object, 0; }
int aclDestroyIntArray(Object* object) { return delete object, 0; }

int aclnnInit() { return 0; }
int aclnnFinalize() { return 0; }
int InitHugeMemThreadLocal() { return 0; }
void UnInitHugeMemThreadLocal() {}
void ReleaseHugeMem() {}
int aclSetAclOpExecutorRepeatable(Executor* executor) { return executor->repeatable = true, 0; }
int aclDestroyAclOpExecutor(Executor* executor) { return delete executor, 0; }
int aclSetTensorAddr(Executor*, size_t, Tensor* tensor, void* data) { return tensor->data = data, 0; }

int aclSetDynamicTensorAddr(Executor*, size_t, size_t index, TensorList* list, void* data) {
  return list->tensors.at(index)->data = data, 0;
}

Description* aclCreateTensorDesc(int dtype, int rank, const int64_t* shape, int format) {
  auto* const description = new Description;
  description->shape.assign(shape, shape + rank);
  description->dtype = dtype, description->format = format;
  return description;
}

int aclSetTensorPlaceMent(Description* description, int memory) {
  return description->on_host = memory != 0 /* ACL_MEMTYPE_DEVICE */, 0;
}

int aclSetTensorFormat(Description* description, int format) { return description->format = format, 0; }
void aclDestroyTensorDesc(Description* description) { delete description; }
Buffer* aclCreateDataBuffer(void* data, size_t bytes) { return new Buffer{data, bytes}; }
int aclUpdateDataBuffer(Buffer* buffer, void* data, size_t bytes) { return *buffer = {data, bytes}, 0; }
int aclDestroyDataBuffer(Buffer* buffer) { return delete buffer, 0; }

Attributes* aclopCreateAttr() { return new Attributes; }
int aclopSetAttrBool(Attributes* all, const char* name, uint8_t value) { return all->Set(name, Json(value)); }
int aclopSetAttrInt(Attributes* all, const char* name, int64_t value) { return all->Set(name, Json(value)); }

int aclopSetAttrFloat(Attributes* all, const char* name, float value) {
  return all->Set(name, Argument(double{value}).json);
}

int aclopSetAttrListInt(Attributes* all, const char* name, int count, const int64_t* values) {
  return all->Set(name, Json(Lengths(values, values + count)));
}

int aclopCompileAndExecute(const char* name, int input_count, Description* const* inputs,
                           Buffer* const* input_buffers, int output_count, Description* const* outputs,
                           Buffer* const* output_buffers, const Attributes* attributes) {
  ++stand_in_aclop_launches;
  if (IsIdle()) return 0;
  return Request(R"({"stage": "aclop", "name": )" + Json(name) + R"(, "inputs": )" +
                 Describe(input_count, inputs, input_buffers) + R"(, "outputs": )" +
                 Describe(output_count, outputs, output_buffers) + R"(, "attributes": )" +
                 (attributes ? Json(attributes->pairs) : "[]") + "}");
}

}  // extern "C"

}  // namespace stand_in
