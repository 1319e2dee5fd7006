// An operator's definition. It keeps what a call on the emulator needs, and accepts the rest.
#pragma once

#include <cstdio>
#include <deque>

#include "register/op_impl_registry.h"

// A setting that concerns only CANN's graph compiler, its formats or its generated C interface.
#define MCO_IGNORED(Class, Name)     \
  template <class... Arguments>      \
  Class& Name(const Arguments&...) { \
    return *this;                    \
  }

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class DependScope { ALL, TILING };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class FormatCheckOption { DEFAULT, STRICT };
enum class CommentSection { CATEGORY, BRIEF, CONSTRAINTS, RESTRICTIONS, SEE, THIRDPARTYFWKCOMPAT };

struct OpParamDef {
  explicit OpParamDef(const char* name) : name(name) {}

  OpParamDef& ParamType(Option option) { return kind = option, *this; }
  OpParamDef& DataType(std::vector<ge::DataType> column) { return dtypes = column, *this; }
  OpParamDef& DataTypeList(std::vector<ge::DataType> choices) { return any_dtype = true, DataType(choices); }
  OpParamDef& Format(std::vector<ge::Format> column) { return formats = column.size(), *this; }
  OpParamDef& FormatList(std::vector<ge::Format>) { return *this; }
  OpParamDef& UnknownShapeFormat(std::vector<ge::Format>) { return *this; }
  OpParamDef& DataTypeForBinQuery(std::vector<ge::DataType>) { return *this; }
  OpParamDef& FormatForBinQuery(std::vector<ge::Format>) { return *this; }
  OpParamDef& AutoContiguous() { return contiguous = true, *this; }
  OpParamDef& ValueDepend(Option, DependScope = DependScope::ALL) { return valued = true, *this; }
  OpParamDef& InitValue(uint64_t bits) { return initial = std::to_string(bits), *this; }
  OpParamDef& OutputShapeDependOnCompute() { return computed_shape = true, *this; }

  OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL) {
    if (what == FollowType::ALL || what == FollowType::DTYPE) dtype_of = input;
    if (what == FollowType::ALL || what == FollowType::SHAPE) shape_of = input;
    return *this;
  }

  MCO_IGNORED(OpParamDef, IgnoreContiguous)
  MCO_IGNORED(OpParamDef, Scalar)
  MCO_IGNORED(OpParamDef, ScalarList)
  MCO_IGNORED(OpParamDef, To)
  MCO_IGNORED(OpParamDef, Version)
  MCO_IGNORED(OpParamDef, Comment)

  std::string name, dtype_of, shape_of, initial;
  Option kind = REQUIRED;
  std::vector<ge::DataType> dtypes;
  size_t formats = 0;
  bool any_dtype = false, contiguous = false, valued = false, computed_shape = false;
};

struct OpAttrDef {
  explicit OpAttrDef(const char* name) : name(name) {}

  OpAttrDef& AttrType(Option option) { return kind = option, *this; }
  OpAttrDef& Bool(bool value = false) { return Numbers("bool", std::vector<bool>{value}); }
  OpAttrDef& Int(int64_t value = 0) { return Numbers("int", std::vector<int64_t>{value}); }
  OpAttrDef& Float(float value = 0) { return Numbers("float", std::vector<float>{value}); }
  OpAttrDef& ListBool(std::vector<bool> values = {}) { return Numbers("list_bool", values); }
  OpAttrDef& ListInt(std::vector<int64_t> values = {}) { return Numbers("list_int", values); }
  OpAttrDef& ListFloat(std::vector<float> values = {}) { return Numbers("list_float", values); }
  OpAttrDef& String(const char* value = "") { return type = "str", usual = value, *this; }

  MCO_IGNORED(OpAttrDef, Version)
  MCO_IGNORED(OpAttrDef, Comment)

  std::string name, type;
  std::string usual;  // the default, as op_build takes a value
  Option kind = REQUIRED;

 private:
  template <class T>
  OpAttrDef& Numbers(const char* name, const std::vector<T>& values) {
    usual.clear();
    for (const long double value : values) {
      char text[32];
      usual.append(text, std::snprintf(text, sizeof(text), "%.20Lg ", value));
    }
    return type = name, *this;
  }
};

}  // namespace ops

namespace mco {
namespace cann {

template <class Item>
Item& Named(std::deque<Item>& items, const char* name) {
  for (Item& item : items) {
    if (item.name == name) return item;
  }
  return items.emplace_back(name), items.back();
}

struct Parameters {
  ops::OpParamDef& Input(const char* name) { return Named(inputs, name); }
  ops::OpParamDef& Output(const char* name) { return Named(outputs, name); }

  std::deque<ops::OpParamDef> inputs, outputs;
};

}  // namespace cann
}  // namespace mco

namespace ops {

// Its parameters replace the definition's of the same name, on one family of chips.
struct OpAICoreConfig : mco::cann::Parameters {
  OpAICoreConfig(const char* = nullptr) {}
  OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) { return settings[key] = value, *this; }

  MCO_IGNORED(OpAICoreConfig, DynamicCompileStaticFlag)
  MCO_IGNORED(OpAICoreConfig, DynamicFormatFlag)
  MCO_IGNORED(OpAICoreConfig, DynamicRankSupportFlag)
  MCO_IGNORED(OpAICoreConfig, DynamicShapeSupportFlag)
  MCO_IGNORED(OpAICoreConfig, NeedCheckSupportFlag)
  MCO_IGNORED(OpAICoreConfig, PrecisionReduceFlag)

  std::map<std::string, std::string> settings;
};

struct OpAICoreDef {
  OpAICoreDef& SetTiling(mco::cann::Function<gert::TilingContext> tile) {
    return functions.Tiling(tile), *this;
  }

  OpAICoreDef& AddConfig(const char* family, const OpAICoreConfig& config = {}) {
    return configs.emplace_back(family, config), *this;
  }

  MCO_IGNORED(OpAICoreDef, SetCheckSupport)
  MCO_IGNORED(OpAICoreDef, SetOpSelectFormat)
  MCO_IGNORED(OpAICoreDef, SetOpSupportInfo)
  MCO_IGNORED(OpAICoreDef, SetOpSpecInfo)

  mco::cann::Functions& functions;
  std::vector<std::pair<std::string, OpAICoreConfig>> configs;
};

class OpDef : public mco::cann::Parameters {
 public:
  explicit OpDef(const char* type) : type(type), core{mco::cann::Functions::Of(type), {}} {}

  OpAttrDef& Attr(const char* name) { return mco::cann::Named(attrs, name); }
  OpAICoreDef& AICore() { return core; }

  OpDef& SetInferShape(mco::cann::Function<gert::InferShapeContext> function) {
    return core.functions.InferShape(function), *this;
  }
  OpDef& SetInferDataType(mco::cann::Function<gert::InferDataTypeContext> function) {
    return core.functions.InferDataType(function), *this;
  }

  MCO_IGNORED(OpDef, SetInferShapeRange)
  MCO_IGNORED(OpDef, FormatMatchMode)
  MCO_IGNORED(OpDef, EnableFallBack)
  MCO_IGNORED(OpDef, Comment)

  static std::deque<OpDef>& All() {
    static std::deque<OpDef> definitions;
    return definitions;
  }

  std::string type;
  std::deque<OpAttrDef> attrs;
  OpAICoreDef core;
};

}  // namespace ops

#undef MCO_IGNORED

#define OP_ADD(Type, ...) const bool kAdded##Type = (::ops::OpDef::All().push_back(Type(#Type)), true)
