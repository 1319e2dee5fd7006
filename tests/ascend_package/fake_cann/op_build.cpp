// Stands in for CANN's use of op_host, whose files are compiled into it. It answers in JSON.
//   op_build                           every definition
//   op_build TYPE INPUT... ATTR...     inference and tiling of one call; an input is `dtype length...`
#include <algorithm>
#include <iostream>
#include <sstream>

#include "register/op_def_registry.h"

namespace {

const std::vector<std::string> kDTypeNames = {"float32", "float16", "bfloat16", "int8", "int32", "int64"};

std::string Json(const std::string& text) { return '"' + text + '"'; }
std::string Json(int64_t number) { return std::to_string(number); }
std::string Json(ge::DataType dtype) { return Json(kDTypeNames[dtype]); }
std::string Json(const gert::Shape& tensor);
std::string Json(const ops::Param& param);
std::string Json(const ops::OpDef& op);

template <class Items>
std::string List(const Items& items) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + Json(item);
  return "[" + text + "]";
}

std::string Json(const gert::Shape& tensor) {
  return "[" + List(tensor.lengths) + ", " + Json(tensor.dtype) + "]";
}

std::string Json(const ops::Param& param) {
  return R"({"name": )" + Json(param.name) + R"(, "type": )" + Json(param.type) + R"(, "dtypes": )" +
         List(param.dtypes) + R"(, "contiguous": )" + Json(int64_t{param.contiguous}) + "}";
}

std::string Json(const ops::OpDef& op) {
  return R"({"name": )" + Json(op.name) + R"(, "inputs": )" + List(op.inputs) + R"(, "outputs": )" +
         List(op.outputs) + R"(, "attrs": )" + List(op.attrs) + R"(, "socs": )" + List(op.socs) + "}";
}

gert::Context ReadCall(const ops::OpDef& op, char** words) {
  gert::Context context;
  context.inputs.resize(op.inputs.size());
  context.outputs.resize(op.outputs.size());
  for (gert::Shape& input : context.inputs) {
    std::istringstream text(*words++);
    std::string dtype;
    text >> dtype;
    input.dtype =
        ge::DataType(std::find(kDTypeNames.begin(), kDTypeNames.end(), dtype) - kDTypeNames.begin());
    for (int64_t length; text >> length;) input.AppendDim(length);
  }
  for (const ops::Param& attr : op.attrs) {
    const double given = std::stod(*words++);
    gert::RuntimeAttrs::Value value{-1};
    if (attr.type == "int") value.integer = static_cast<int64_t>(given);
    if (attr.type == "float") value.real = given;
    if (attr.type == "bool") value.flag = given != 0;
    context.attrs.values.push_back(value);
  }
  return context;
}

}  // namespace

int main(int count, char** words) {
  if (count == 1) std::cout << List(ops::OpDef::All());
  for (const ops::OpDef& op : ops::OpDef::All()) {
    if (count == 1 || op.name != words[1]) continue;
    gert::Context call = ReadCall(op, words + 2);
    if (op.tile(&call) || op.infer_shape(&call) || op.infer_dtype(&call)) return 1;
    std::cout << R"({"outputs": )" << List(call.outputs) << R"(, "blocks": )" << call.blocks
              << R"(, "workspace": )" << call.workspace << R"(, "schedule_mode": )" << call.schedule_mode
              << R"(, "tiling": )" << List(std::vector<int64_t>(call.tiling, call.tiling + call.tiling_bytes))
              << "}";
  }
}
