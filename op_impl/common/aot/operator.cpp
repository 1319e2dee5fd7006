#include "op_impl/common/aot/operator.h"

#include <cstdio>
#include <utility>

#include "op_impl/common/aot/aot_extra.h"

namespace mco {
namespace {

std::vector<const Operator*>& Registry() {
  static std::vector<const Operator*> operators;
  return operators;
}

Attrs ReadAttrs(const Schema& schema, AotExtra* extra) {
  Attrs attrs;
  for (const AttrSpec& attr : schema.attrs) {
    switch (attr.type) {
      case AttrType::kBool:
        attrs.Add(attr, extra->GetAttrBool(attr.name));
        break;
      case AttrType::kInt:
        attrs.Add(attr, static_cast<double>(extra->GetAttrInt(attr.name)));
        break;
      case AttrType::kFloat:
        attrs.Add(attr, extra->GetAttrFloat(attr.name));
        break;
    }
  }
  return attrs;
}

constexpr std::pair<TypeId, const char*> kTypeIds[] = {{TypeId{32}, "int8"},    {TypeId{34}, "int32"},
                                                       {TypeId{35}, "int64"},   {TypeId{42}, "float16"},
                                                       {TypeId{43}, "float32"}, {TypeId{45}, "bfloat16"}};

std::string NameOf(TypeId type) {
  for (const auto& [id, name] : kTypeIds) {
    if (id == type) return name;
  }
  return "number " + Text(static_cast<int>(type));
}

TypeId IdOf(const std::string& dtype) {
  for (const auto& [id, name] : kTypeIds) {
    if (name == dtype) return id;
  }
  throw DTypeError("no kernel gives dtype " + dtype);
}

// Calls a rule, and puts the operator's name in front of its complaint.
template <class Rule>
auto InNameOf(const std::string& name, Rule rule) {
  try {
    return rule();
  } catch (const ShapeError& error) {
    throw ShapeError(name + ": " + error.what());
  } catch (const DTypeError& error) {
    throw DTypeError(name + ": " + error.what());
  }
}

}  // namespace

Operator::Operator(Schema schema, Kernel kernel) : schema_(std::move(schema)), kernel_(kernel) {
  Registry().push_back(this);
}

const std::vector<const Operator*>& Operator::All() { return Registry(); }

const Operator& Operator::Named(const std::string& name) {
  for (const Operator* op : All()) {
    if (name == op->schema_.name) return *op;
  }
  throw std::runtime_error("this library has no operator named " + name);
}

void Operator::Check(Launch& launch) const {
  InNameOf(schema_.name, [&] {
    launch.output_dtypes = OutputDTypes(schema_, launch.attrs, launch.dtypes);
    launch.output_shapes = schema_.output_shapes(launch.shapes, launch.attrs);
  });
}

Shapes Operator::AotInferShape(const int* ndims, int64_t* const* shapes, AotExtra* extra) const {
  const Attrs attrs = ReadAttrs(schema_, extra);
  const Shapes inputs = ReadShapes(ArgumentsOf(schema_, attrs).size(), ndims, shapes);
  // A dynamic graph's shapes are first checked here. The user called the public function, not its variant.
  const std::string caller = extra->HasAttr("variant_of") ? extra->GetAttrStr("variant_of") : schema_.name;
  return InNameOf(caller, [&] { return schema_.output_shapes(inputs, attrs); });
}

TypeIds Operator::AotInferType(const TypeIds& inputs, AotExtra* extra) const {
  const Attrs attrs = ReadAttrs(schema_, extra);
  DTypes names(ArgumentsOf(schema_, attrs).size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = NameOf(inputs.at(i));
  TypeIds outputs;
  for (const std::string& dtype : InNameOf(schema_.name, [&] { return OutputDTypes(schema_, attrs, names); }))
    outputs.push_back(IdOf(dtype));
  return outputs;
}

int Operator::AotRun(int count, void** params, const int* ndims, int64_t* const* shapes, const char** dtypes,
                     AotExtra* extra) const {
  const Attrs attrs = ReadAttrs(schema_, extra);
  const size_t inputs = ArgumentsOf(schema_, attrs).size(), outputs = schema_.outputs.size();
  if (static_cast<size_t>(count) != inputs + outputs) {
    throw std::runtime_error(std::string(schema_.name) + ": got " + Text(count) + " tensors, but needs " +
                             Text(inputs + outputs));
  }
  Launch launch{ReadShapes(inputs, ndims, shapes),
                DTypes(dtypes, dtypes + inputs),
                attrs,
                {},
                {},
                params,
                params + inputs};
  Check(launch);
  // A stale inference result would otherwise be a write out of bounds.
  if (launch.output_shapes != ReadShapes(outputs, ndims + inputs, shapes + inputs) ||
      launch.output_dtypes != DTypes(dtypes + inputs, dtypes + count)) {
    throw std::runtime_error(std::string(schema_.name) +
                             ": MindSpore allocated outputs that do not fit the inputs");
  }
  kernel_(launch);
  return 0;
}

Shapes ReadShapes(size_t count, const int* ndims, int64_t* const* shapes) {
  Shapes result;
  result.reserve(count);
  for (size_t i = 0; i < count; ++i) result.emplace_back(shapes[i], shapes[i] + ndims[i]);
  return result;
}

void Warning::Print(const std::string& message) {
  if (printed_.exchange(true)) return;
  std::fprintf(stderr, "ms_custom_ops warning: %s This is reported once.\n", message.c_str());
}

}  // namespace mco
