// Stands in for the part of CANN that op_host uses, and keeps what the definitions tell it.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tiling/platform/platform_ascendc.h"

namespace ge {
enum DataType { DT_FLOAT, DT_FLOAT16, DT_BF16, DT_INT8, DT_INT32, DT_INT64 };
enum Format { FORMAT_ND };
enum graphStatus { GRAPH_SUCCESS, GRAPH_FAILED };
}  // namespace ge

namespace gert {

// A shape and a dtype, under each of CANN's names for them.
struct Shape {
  size_t GetDimNum() const { return lengths.size(); }
  int64_t GetDim(size_t axis) const { return lengths.at(axis); }
  void SetDimNum(size_t rank) { lengths.resize(rank); }
  void AppendDim(int64_t length) { lengths.push_back(length); }
  const Shape& GetOriginShape() const { return *this; }
  ge::DataType GetDataType() const { return dtype; }

  std::vector<int64_t> lengths;
  ge::DataType dtype;
};

// Each attribute has the type that the definition gave it, so reading it as another gives nonsense.
struct RuntimeAttrs {
  template <class T>
  const T* GetAttrPointer(size_t index) const {
    return reinterpret_cast<const T*>(&values.at(index));
  }

  union Value {
    int64_t integer;
    float real;
    bool flag;
  };
  std::vector<Value> values;
};

struct Context {
  const Shape* GetInputShape(size_t index) const { return &inputs.at(index); }
  const Shape* GetInputDesc(size_t index) const { return &inputs.at(index); }
  ge::DataType GetInputDataType(size_t index) const { return inputs.at(index).dtype; }
  const RuntimeAttrs* GetAttrs() const { return &attrs; }
  fe::PlatFormInfos* GetPlatformInfo() { return &platform; }

  Shape* GetOutputShape(size_t index) { return &outputs.at(index); }
  void SetOutputDataType(size_t index, ge::DataType dtype) { outputs.at(index).dtype = dtype; }
  void SetBlockDim(uint32_t count) { blocks = count; }
  void SetScheduleMode(uint32_t mode) { schedule_mode = mode; }
  size_t* GetWorkspaceSizes(size_t) { return &workspace; }

  template <class T>
  T* GetTilingData() {
    static_assert(sizeof(T) <= sizeof(tiling), "the tiling data is too large");
    tiling_bytes = sizeof(T);
    return reinterpret_cast<T*>(tiling);
  }

  std::vector<Shape> inputs, outputs;
  RuntimeAttrs attrs;
  fe::PlatFormInfos platform;
  uint32_t blocks = 0, schedule_mode = 0;
  size_t workspace = 0, tiling_bytes = 0;
  alignas(8) uint8_t tiling[1024] = {};
};

using InferShapeContext = Context;
using InferDataTypeContext = Context;
using TilingContext = Context;

}  // namespace gert

namespace ops {

enum Option { REQUIRED };
using Callback = ge::graphStatus (*)(gert::Context*);

struct Param {
  Param& ParamType(Option) { return *this; }
  Param& AttrType(Option) { return *this; }
  Param& FormatList(std::vector<ge::Format>) { return *this; }
  Param& DataType(std::vector<ge::DataType> list) { return dtypes = list, *this; }
  Param& AutoContiguous() { return contiguous = true, *this; }
  void Bool() { type = "bool"; }
  void Int() { type = "int"; }
  void Float() { type = "float"; }

  std::string name, type;
  std::vector<ge::DataType> dtypes;
  bool contiguous = false;
};

using OpParamDef = Param;
using OpAttrDef = Param;

struct OpDef {
  explicit OpDef(const char* name) : name(name) {}
  Param& Input(const char* name) { return Add(inputs, name); }
  Param& Output(const char* name) { return Add(outputs, name); }
  Param& Attr(const char* name) { return Add(attrs, name); }
  OpDef& SetInferShape(Callback function) { return infer_shape = function, *this; }
  OpDef& SetInferDataType(Callback function) { return infer_dtype = function, *this; }
  OpDef& AICore() { return *this; }
  OpDef& SetTiling(Callback function) { return tile = function, *this; }
  OpDef& AddConfig(const char* soc) { return socs.push_back(soc), *this; }

  static Param& Add(std::deque<Param>& list, const char* name) {
    list.emplace_back();
    list.back().name = name;
    return list.back();
  }

  static std::deque<OpDef>& All() {
    static std::deque<OpDef> definitions;
    return definitions;
  }

  std::string name;
  std::deque<Param> inputs, outputs, attrs;
  std::vector<std::string> socs;
  Callback infer_shape = nullptr, infer_dtype = nullptr, tile = nullptr;
};

}  // namespace ops

#define OP_ADD(Type) const bool kAdded##Type = (OpDef::All().push_back(Type(#Type)), true)
