// CANN's older way to launch an operator, by its name.
#include "tensor.h"

namespace stand_in {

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
  std::string channel;  // of a GetNext
};

std::string Describe(int count, Description* const* descriptions, Buffer* const* buffers) {
  std::vector<std::string> items;
  for (int i = 0; i < count; ++i) {
    Description& tensor = *descriptions[i];
    tensor.storage->data = buffers[i]->data;
    items.push_back(tensor.dtype < 0 ? "null"
                    : tensor.on_host
                        ? HostJson(buffers[i]->data, buffers[i]->bytes, tensor.dtype, tensor.shape)
                        : tensor.Describe());
  }
  return Json(items);
}

extern "C" {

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

int aclopSetAttrString(Attributes* all, const char* name, const char* value) {
  if (name == std::string("channel_name")) all->channel = value;
  return 0;
}

int aclopCompileAndExecute(const char* name, int input_count, Description* const* inputs,
                           Buffer* const* input_buffers, int output_count, Description* const* outputs,
                           Buffer* const* output_buffers, const Attributes* attributes) {
  ++stand_in_aclop_launches;
  if (IsIdle()) return 0;
  std::string given = Describe(input_count, inputs, input_buffers);
  if (name == std::string("GetNext")) {
    if (const int status = TakeBatch(attributes->channel, &given)) return status;
  }
  return Request(R"({"stage": "aclop", "name": )" + Json(name) + R"(, "inputs": )" + given +
                 R"(, "outputs": )" + Describe(output_count, outputs, output_buffers) +
                 R"(, "attributes": )" + (attributes ? Json(attributes->pairs) : "[]") + "}");
}

}  // extern "C"

}  // namespace stand_in
