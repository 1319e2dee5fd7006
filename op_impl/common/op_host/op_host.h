// Derives CANN's definition of an operator from its schema and plan in tiling/, where all the logic is.
#pragma once

#include <cstdio>

#include "plan.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

// The class that OP_ADD takes.
#define MCO_DEFINITION(schema, planner) \
  ::mco::op_host::Definition<schema, ::mco::op_host::TileBy<schema, decltype(planner), planner>>

namespace mco {
namespace op_host {

struct NamedDType {
  ge::DataType type;
  const char* name;
};

constexpr NamedDType kDTypes[] = {{ge::DT_FLOAT, "float32"}, {ge::DT_FLOAT16, "float16"},
                                  {ge::DT_BF16, "bfloat16"}, {ge::DT_INT8, "int8"},
                                  {ge::DT_INT32, "int32"},   {ge::DT_INT64, "int64"}};

inline std::string NameOf(ge::DataType type) {
  for (const NamedDType& entry : kDTypes) {
    if (entry.type == type) return entry.name;
  }
  return "ge::DataType " + std::to_string(type);
}

inline ge::DataType TypeNamed(const std::string& name) {
  for (const NamedDType& entry : kDTypes) {
    if (name == entry.name) return entry.type;
  }
  throw DTypeError("CANN has no dtype for " + name);
}

template <class T>
T& Present(T* pointer) {
  if (pointer == nullptr) throw std::runtime_error("CANN left out a tensor, an attribute or the platform");
  return *pointer;
}

inline Shape ReadShape(const gert::Shape& shape) {
  Shape result;
  for (size_t i = 0; i < shape.GetDimNum(); ++i) result.push_back(shape.GetDim(i));
  return result;
}

inline Attrs ReadAttrs(const Schema& schema, const gert::RuntimeAttrs* given) {
  Attrs attrs;
  for (size_t i = 0; i < schema.attrs.size(); ++i) {
    switch (schema.attrs[i].type) {
      case AttrType::kBool:
        attrs.Add(schema.attrs[i], Present(Present(given).GetAttrPointer<bool>(i)));
        break;
      case AttrType::kInt:
        attrs.Add(schema.attrs[i], static_cast<double>(Present(Present(given).GetAttrPointer<int64_t>(i))));
        break;
      case AttrType::kFloat:
        attrs.Add(schema.attrs[i], Present(Present(given).GetAttrPointer<float>(i)));
        break;
    }
  }
  return attrs;
}

inline Platform ReadPlatform(const platform_ascendc::PlatformAscendC& chip) {
  uint64_t ub_bytes = 0, l2_bytes = 0;
  chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ub_bytes);
  chip.GetCoreMemSize(platform_ascendc::CoreMemType::L2, l2_bytes);
  return Platform(chip.GetCoreNumAiv(), static_cast<int64_t>(ub_bytes), static_cast<int64_t>(l2_bytes));
}

// Exceptions must not cross into CANN, which takes only a status.
template <class Body>
ge::graphStatus Guarded(const Schema& schema, Body body) {
  try {
    body();
    return ge::GRAPH_SUCCESS;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ms_custom_ops: %s: %s\n", schema.name, error.what());
    return ge::GRAPH_FAILED;
  }
}

template <Schema (*kSchema)()>
ge::graphStatus InferShape(gert::InferShapeContext* context) {
  const Schema schema = kSchema();
  return Guarded(schema, [&] {
    const Attrs attrs = ReadAttrs(schema, context->GetAttrs());
    Shapes inputs;
    for (size_t i = 0, count = ArgumentsOf(schema, attrs).size(); i < count; ++i)
      inputs.push_back(ReadShape(Present(context->GetInputShape(i))));
    const Shapes outputs = schema.output_shapes(inputs, attrs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      gert::Shape& shape = Present(context->GetOutputShape(i));
      shape.SetDimNum(0);
      for (int64_t length : outputs[i]) shape.AppendDim(length);
    }
  });
}

template <Schema (*kSchema)()>
ge::graphStatus InferDataType(gert::InferDataTypeContext* context) {
  const Schema schema = kSchema();
  return Guarded(schema, [&] {
    const Attrs attrs = ReadAttrs(schema, context->GetAttrs());
    DTypes inputs;
    for (size_t i = 0, count = ArgumentsOf(schema, attrs).size(); i < count; ++i)
      inputs.push_back(NameOf(context->GetInputDataType(i)));
    const DTypes outputs = OutputDTypes(schema, attrs, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) context->SetOutputDataType(i, TypeNamed(outputs[i]));
  });
}

template <class Tiling>
ge::graphStatus Tile(gert::TilingContext* context, const Schema& schema, Planner<Tiling> planner) {
  return Guarded(schema, [&] {
    const Attrs attrs = ReadAttrs(schema, context->GetAttrs());
    Shapes shapes;
    DTypes dtypes;
    for (size_t i = 0, count = ArgumentsOf(schema, attrs).size(); i < count; ++i) {
      shapes.push_back(ReadShape(Present(context->GetInputShape(i)).GetOriginShape()));
      dtypes.push_back(NameOf(Present(context->GetInputDesc(i)).GetDataType()));
    }
    // aclnn goes straight to tiling, so the schema's checks have to run here too.
    OutputDTypes(schema, attrs, dtypes);
    schema.output_shapes(shapes, attrs);

    const platform_ascendc::PlatformAscendC chip(&Present(context->GetPlatformInfo()));
    const Plan<Tiling> plan = planner(shapes, dtypes, attrs, ReadPlatform(chip));
    Present(context->GetTilingData<Tiling>()) = plan.tiling;
    context->SetBlockDim(plan.cores);
    // All cores start together, or SyncAll could deadlock with another stream's.
    if (plan.syncs_cores) context->SetScheduleMode(1);
    // CANN keeps the start of a workspace for itself.
    const bool has_workspace = plan.workspace_bytes || plan.syncs_cores;
    Present(context->GetWorkspaceSizes(1)) =
        has_workspace ? chip.GetLibApiWorkSpaceSize() + static_cast<size_t>(plan.workspace_bytes) : 0;
  });
}

template <Schema (*kSchema)(), class Planner, Planner* kPlanner>
ge::graphStatus TileBy(gert::TilingContext* context) {
  return Tile(context, kSchema(), kPlanner);
}

template <Schema (*kSchema)(), ge::graphStatus (*kTile)(gert::TilingContext*)>
class Definition : public ops::OpDef {
 public:
  explicit Definition(const char* name) : OpDef(name) {
    const Schema schema = kSchema();
    const std::vector<DTypes> calls = DTypeCombinations(schema);
    size_t column = 0;
    for (const Param& input : schema.inputs) {
      Declare(Input(input.name), calls, column++)
          .ParamType(input.is_list ? ops::DYNAMIC : ops::REQUIRED)
          .AutoContiguous();
    }
    if (schema.inputs.back().is_list) {
      Declare(Output("outputs"), calls, column).ParamType(ops::DYNAMIC);
    } else {
      for (const Param& output : schema.outputs)
        Declare(Output(output.name), calls, column++).ParamType(ops::REQUIRED);
    }
    for (const AttrSpec& attr : schema.attrs) {
      ops::OpAttrDef& declared = Attr(attr.name).AttrType(ops::REQUIRED);
      if (attr.type == AttrType::kBool) declared.Bool();
      if (attr.type == AttrType::kInt) declared.Int();
      if (attr.type == AttrType::kFloat) declared.Float();
    }
    SetInferShape(InferShape<kSchema>).SetInferDataType(InferDataType<kSchema>);
    AICore().SetTiling(kTile).AddConfig("ascend910b").AddConfig("ascend910_93");
  }

 private:
  // CANN takes the combinations as one list for each tensor. MindSpore would cast a call that is not among
  // them.
  static ops::OpParamDef& Declare(ops::OpParamDef& tensor, const std::vector<DTypes>& calls, size_t column) {
    std::vector<ge::DataType> dtypes;
    for (const DTypes& call : calls) dtypes.push_back(TypeNamed(call[column]));
    return tensor.DataType(dtypes).FormatList({ge::FORMAT_ND});
  }
};

}  // namespace op_host
}  // namespace mco
