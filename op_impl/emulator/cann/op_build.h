// The program that does with op_host what CANN does. Compile it as C++, with the files of op_host.
//
//   op_build [--chip=CHIP]                                     every definition
//   op_build [--chip=CHIP] TYPE INPUT... ATTR... [OUTPUT...]   inference and tiling of one call
//
// CHIP is `family vector_cores ub_bytes l2_mebibytes`. A tensor is `dtype length...`, and then `=` and its
// bytes in hexadecimal if they are needed. A list has `;` after each tensor, and a tensor that is left out is
// an empty word. An output has `?` for a dtype or a shape that is to be inferred.
//
// The answer is JSON on standard output. Whatever op_host prints goes to standard error.
#include <unistd.h>

#include <sstream>
#include <stdexcept>

#include "ascendc/host_api/tiling/template_argument.h"
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"

namespace mco {
namespace cann {
namespace {

struct Json {
  static Json Raw(const std::string& text) {
    Json json(0);
    return json.text = text, json;
  }

  template <class Items, class Write>
  static Json List(const Items& items, Write write) {
    std::string text;
    for (const auto& item : items) text += (text.empty() ? "" : ", ") + Json(write(item)).text;
    return Raw("[" + text + "]");
  }

  template <class Items>
  static Json List(const Items& items) {
    return List(items, [](const typename Items::value_type& item) { return Json(item); });
  }

  static Json Object(const std::vector<std::pair<std::string, Json>>& members) {
    std::string text;
    for (const auto& member : members)
      text += (text.empty() ? "\"" : ", \"") + member.first + "\": " + member.second.text;
    return Raw("{" + text + "}");
  }

  template <class Integer, class = typename std::enable_if<std::is_integral<Integer>::value>::type>
  Json(Integer number) : text(std::to_string(number)) {}
  Json(const std::string& string) : text('"' + string + '"') {}
  Json(ge::DataType dtype) : Json(std::string(FactsOf(dtype).numpy_name)) {}
  Json(ops::Option kind)
      : Json(std::string(kind == ops::DYNAMIC    ? "dynamic"
                         : kind == ops::OPTIONAL ? "optional"
                                                 : "required")) {}

  std::string text;
};

Json OfParameter(const ops::OpParamDef& p) {
  return Json::Object({{"name", p.name},
                       {"kind", p.kind},
                       {"dtypes", Json::List(p.dtypes)},
                       {"any_dtype", p.any_dtype},
                       {"formats", p.formats},
                       {"dtype_of", p.dtype_of},
                       {"shape_of", p.shape_of},
                       {"initial", p.initial},
                       {"valued", p.valued},
                       {"computed_shape", p.computed_shape},
                       {"contiguous", p.contiguous}});
}

Json OfAttribute(const ops::OpAttrDef& attr) {
  return Json::Object(
      {{"name", attr.name}, {"type", attr.type}, {"kind", attr.kind}, {"default", attr.usual}});
}

Json OfTensor(const gert::Tensor& tensor) {
  const gert::Shape& shape = tensor.GetStorageShape();
  return Json::List(std::vector<Json>{Json::List(std::vector<int64_t>(&shape[0], &shape[shape.GetDimNum()])),
                                      tensor.dtype});
}

// As it is on the chip at hand.
Json OfDefinition(ops::OpDef op) {
  std::vector<std::string> families;
  std::map<std::string, std::string> settings;
  for (const auto& config : op.core.configs) {
    families.push_back(config.first);
    if (config.first != fe::PlatFormInfos::Current().family) continue;
    for (const ops::OpParamDef& input : config.second.inputs) op.Input(input.name.c_str()) = input;
    for (const ops::OpParamDef& output : config.second.outputs) op.Output(output.name.c_str()) = output;
    settings = config.second.settings;
  }
  const Functions& functions = op.core.functions;
  for (const int32_t input : functions.valued) op.inputs.at(input).valued = true;

  std::vector<std::pair<std::string, Json>> structs;
  for (const auto& each : TilingStructs::All().definitions)
    structs.emplace_back(each.first, each.second(each.first));
  const auto& registered = TilingStructs::All().registered;
  return Json::Object({{"name", op.type},
                       {"inputs", Json::List(op.inputs, OfParameter)},
                       {"outputs", Json::List(op.outputs, OfParameter)},
                       {"attrs", Json::List(op.attrs, OfAttribute)},
                       {"socs", Json::List(families)},
                       {"file", settings["opFile.value"]},
                       {"entry", settings["opInterface.value"]},
                       {"infers_shapes", functions.infer_shape != nullptr},
                       {"infers_dtypes", functions.infer_dtype != nullptr},
                       {"structs", Json::Object(structs)},
                       {"registered", Json::Object({registered.begin(), registered.end()})}});
}

// Notes in `open` each tensor whose shape is to be inferred.
std::vector<gert::Tensor> ReadTensors(const std::string& word, std::vector<bool>& open) {
  std::vector<gert::Tensor> tensors;
  std::istringstream list(word);
  for (std::string item, token; std::getline(list, item, ';');) {
    gert::Tensor tensor;
    std::istringstream tokens(item);
    tokens >> token;
    for (const DTypeFacts& facts : kDTypeFacts) {
      if (token == facts.numpy_name) tensor.dtype = facts.dtype;
    }
    open.push_back(false);
    while (tokens >> token) {
      if (token == "?") {
        open.back() = true;
      } else if (token[0] == '=') {
        for (size_t at = 1; at < token.size(); at += 2)
          tensor.values.push_back(std::stoi(token.substr(at, 2), nullptr, 16));
      } else {
        tensor.storage.shape.AppendDim(std::stoll(token));
      }
    }
    tensors.push_back(tensor);
  }
  return tensors;
}

template <class T>
std::shared_ptr<const void> ReadNumbers(const std::string& word, bool is_list) {
  const auto list = std::make_shared<gert::ContinuousVector>();
  std::istringstream tokens(word);
  for (std::string token; tokens >> token; ++list->size) {
    const T number = static_cast<T>(std::stold(token));
    const auto* bytes = reinterpret_cast<const uint8_t*>(&number);
    list->bytes.insert(list->bytes.end(), bytes, bytes + sizeof(T));
  }
  list->bytes.resize(list->bytes.size() + sizeof(int64_t), 0xff);  // for a read as a wider type
  return {list, is_list ? list.get() : list->GetData()};
}

std::shared_ptr<const void> ReadAttribute(const std::string& type, const std::string& word) {
  const bool is_list = type.compare(0, 5, "list_") == 0;
  const std::string element = type.substr(is_list ? 5 : 0);
  if (element == "int") return ReadNumbers<int64_t>(word, is_list);
  if (element == "float") return ReadNumbers<float>(word, is_list);
  if (element == "bool") return ReadNumbers<bool>(word, is_list);
  const auto text = std::make_shared<std::string>(word);
  return {text, text->c_str()};
}

template <class Context>
void Run(Function<Context> function, Call& call, const char* name) {
  if (!function) throw std::runtime_error(std::string("the operator has no ") + name);
  Context context(call);
  if (function(&context) != ge::GRAPH_SUCCESS)
    throw std::runtime_error(std::string("its ") + name + " refuses the call");
}

// What the caller has said of an output stands, as in a call through aclnn.
void InferOutputs(const Functions& functions, Call& call, const std::vector<bool>& open) {
  std::vector<gert::Tensor>& outputs = call.outputs.all;
  const auto lacks_dtype = [](const gert::Tensor& output) { return output.dtype == ge::DT_UNDEFINED; };
  Call inferred = call;
  if (std::any_of(outputs.begin(), outputs.end(), lacks_dtype))
    Run(functions.infer_dtype, inferred, "dtype inference");
  if (std::count(open.begin(), open.end(), true)) Run(functions.infer_shape, inferred, "shape inference");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (lacks_dtype(outputs[i])) outputs[i].dtype = inferred.outputs.all[i].dtype;
    if (open[i]) outputs[i].storage = inferred.outputs.all[i].storage;
  }
}

Json Plan(const ops::OpDef& op, char** words) {
  Call call;
  call.type = op.type;
  std::vector<bool> open;
  std::string usual_list;  // an output list is as long as the first input list
  for (const ops::OpParamDef& input : op.inputs) {
    call.inputs.Add(ReadTensors(*words++, open));
    if (input.kind != ops::DYNAMIC || !usual_list.empty()) continue;
    for (size_t i = 0; i < call.inputs.places.back().count; ++i) usual_list += "? ?;";
  }
  for (const ops::OpAttrDef& attr : op.attrs) call.attrs.values.push_back(ReadAttribute(attr.type, *words++));
  open.clear();
  for (const ops::OpParamDef& output : op.outputs) {
    call.outputs.Add(ReadTensors(*words ? *words++ : output.kind == ops::DYNAMIC ? usual_list : "? ?", open));
  }

  const Functions& functions = op.core.functions;
  InferOutputs(functions, call, open);
  const std::vector<gert::Tensor>& outputs = call.outputs.all;
  const auto is_empty = [](const gert::Tensor& output) { return output.GetShapeSize() == 0; };
  // CANN neither tiles nor launches a call whose outputs are all empty.
  if (!outputs.empty() && std::all_of(outputs.begin(), outputs.end(), is_empty)) {
    return Json::Object({{"outputs", Json::List(outputs, OfTensor)}});
  }
  if (functions.parse) {
    call.compile_info = functions.make_compile_info();
    Run(functions.parse, call, "TilingParse function");
  }
  Run(functions.tile, call, "tiling function");

  const auto* tiling = static_cast<const uint8_t*>(call.tiling.GetData());
  const auto* arguments = ItemAt(TemplateKeys::All(), call.key - TemplateKeys::kFirst);
  return Json::Object(
      {{"outputs", Json::List(outputs, OfTensor)},
       {"blocks", call.blocks},
       {"workspace", call.workspaces[0]},
       {"schedule_mode", call.schedule_mode},
       {"key", arguments ? 0 : call.key},
       {"template", Json::List(arguments ? *arguments : std::vector<uint64_t>())},
       {"tiling", Json::List(std::vector<uint8_t>(tiling, tiling + call.tiling.GetDataSize()))}});
}

Json Answer(char** words) {
  if (*words && std::strncmp(*words, "--chip=", 7) == 0) {
    fe::PlatFormInfos& chip = fe::PlatFormInfos::Current();
    std::istringstream(*words++ + 7) >> chip.family >> chip.vector_cores >> chip.ub_bytes >>
        chip.l2_mebibytes;
  }
  if (!*words) return Json::List(ops::OpDef::All(), OfDefinition);
  for (const ops::OpDef& op : ops::OpDef::All()) {
    if (op.type == *words) return Plan(op, words + 1);
  }
  throw std::runtime_error(std::string("there is no operator ") + *words);
}

}  // namespace
}  // namespace cann
}  // namespace mco

int main(int, char** words) {
  const int answer = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    dprintf(answer, "%s", mco::cann::Answer(words + 1).text.c_str());
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
