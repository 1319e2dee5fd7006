// The one declaration of an operator. MindSpore's primitive, CANN's OpDef and every check derive from it.
//
// Everything in this folder is header-only C++11, because CANN compiles op_host as C++11.
#pragma once

#include <algorithm>

#include "attrs.h"
#include "dtypes.h"
#include "shapes.h"

namespace mco {

enum class Use { kRead, kWritten };

// An input or an output.
struct Param {
  Param(const char* name, DTypeRule dtype, Use use = Use::kRead) : name(name), dtype(dtype), use(use) {}

  const char* name;
  DTypeRule dtype;
  Use use;               // of an input
  bool is_list = false;  // of an input
};

// `count` tensors of one dtype, where `count` is the first attribute. A call's tensors, shapes and dtypes
// hold a list's end to end. On an NPU no plain tensor may follow a list (backends/cann_rules.py), so lists
// are the last inputs, and all outputs have one dtype and reach the kernel as one list, `outputs`.
inline Param ListOf(const char* name, DTypeRule dtype, Use use = Use::kRead) {
  Param list(name, dtype, use);
  list.is_list = true;
  return list;
}

// The kernels that an operator has. An Ascend C kernel serves the backends `ascend` and `emulator`.
// Where there is none, the operator's Python file says what runs instead.
enum class Kernels { kCpuAndAscendC, kCpu, kAscendC };

// No operator has optional inputs. One that may be absent comes with a flag among the
// attributes; while the flag is off, the input is a one-element placeholder that is never read.
struct Schema {
  const char* name;
  std::vector<Param> inputs;
  std::vector<AttrSpec> attrs;
  std::vector<Param> outputs;
  Shapes (*output_shapes)(const Shapes&, const Attrs&);  // checks the inputs' shapes and the attributes
  Kernels kernels;
};

// One of a call's input tensors.
struct Argument {
  const Param* input;
  int64_t member;  // of a list, else 0

  std::string Name() const { return input->name + (input->is_list ? "[" + Text(member) + "]" : ""); }
};

inline std::vector<Argument> ArgumentsOf(const Schema& schema, const Attrs& attrs) {
  std::vector<Argument> arguments;
  for (const Param& input : schema.inputs) {
    const int64_t count = input.is_list ? attrs.Int("count") : 1;
    if (count < 1) throw ShapeError(std::string(input.name) + " needs at least one tensor");
    for (int64_t member = 0; member < count; ++member) arguments.push_back({&input, member});
  }
  return arguments;
}

namespace dtype_rule {

inline size_t InputNamed(const Schema& schema, const std::string& name) {
  for (size_t i = 0; i < schema.inputs.size(); ++i) {
    if (name == schema.inputs[i].name) return i;
  }
  throw std::logic_error("the schema has no input " + name);
}

// The inputs' indices, each after the one that its rule refers to.
inline std::vector<size_t> Order(const Schema& schema) {
  std::vector<size_t> order;
  for (size_t i = 0; i < schema.inputs.size(); ++i) {
    if (schema.inputs[i].dtype.like == nullptr) order.push_back(i);
  }
  for (size_t done = 0; done < order.size(); ++done) {
    for (size_t i = 0; i < schema.inputs.size(); ++i) {
      const char* like = schema.inputs[i].dtype.like;
      if (like != nullptr && InputNamed(schema, like) == order[done]) order.push_back(i);
    }
  }
  return order;
}

inline DTypes Allowed(const Schema& schema, const DTypeRule& rule, const DTypes& in) {
  DTypes allowed(rule.choices.begin(), rule.choices.end());
  if (rule.like == nullptr) return allowed;
  const std::string& other = in[InputNamed(schema, rule.like)];
  if (std::find(allowed.begin(), allowed.end(), other) == allowed.end()) allowed.push_back(other);
  return allowed;
}

inline void Require(const Param& input, const std::string& got, const DTypes& allowed) {
  if (std::find(allowed.begin(), allowed.end(), got) != allowed.end()) return;
  std::string needs = allowed[0];
  for (size_t i = 1; i < allowed.size(); ++i) needs += (i + 1 < allowed.size() ? ", " : " or ") + allowed[i];
  if (input.dtype.like != nullptr) needs += std::string(", like ") + input.dtype.like;
  throw DTypeError(std::string(input.name) + " has dtype " + got + ", but needs " + needs);
}

}  // namespace dtype_rule

// Checks the inputs' dtypes, of which a list has one.
inline DTypes OutputDTypes(const Schema& schema, const DTypes& in) {
  for (size_t i : dtype_rule::Order(schema)) {
    dtype_rule::Require(schema.inputs[i], in[i], dtype_rule::Allowed(schema, schema.inputs[i].dtype, in));
  }
  DTypes out;
  for (const Param& output : schema.outputs) out.push_back(dtype_rule::Allowed(schema, output.dtype, in)[0]);
  return out;
}

// The same, given the dtype of each tensor of a call.
inline DTypes OutputDTypes(const Schema& schema, const Attrs& attrs, const DTypes& of_tensors) {
  const std::vector<Argument> arguments = ArgumentsOf(schema, attrs);
  DTypes of_inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].member == 0) of_inputs.push_back(of_tensors.at(i));
  }
  const DTypes out = OutputDTypes(schema, of_inputs);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string& first = of_tensors[i - arguments[i].member];
    if (of_tensors.at(i) == first) continue;
    throw DTypeError(arguments[i].Name() + " has dtype " + of_tensors[i] + ", but needs " + first +
                     ", like the first of its list");
  }
  return out;
}

// Every allowed call: the dtypes of its inputs, then of its outputs.
inline std::vector<DTypes> DTypeCombinations(const Schema& schema) {
  std::vector<DTypes> calls(1, DTypes(schema.inputs.size()));
  for (size_t i : dtype_rule::Order(schema)) {
    std::vector<DTypes> longer;
    for (const DTypes& call : calls) {
      for (const std::string& dtype : dtype_rule::Allowed(schema, schema.inputs[i].dtype, call)) {
        longer.push_back(call);
        longer.back()[i] = dtype;
      }
    }
    calls = longer;
  }
  for (DTypes& call : calls) {
    for (const std::string& dtype : OutputDTypes(schema, call)) call.push_back(dtype);
  }
  return calls;
}

}  // namespace mco
