// Turns a schema and a kernel into the symbols that ops.Custom(func_type="aot") looks up.
// The cpu and emulator libraries export the same symbols.
#pragma once

#include <atomic>
#include <functional>
#include <type_traits>

#include "tiling/schema.h"

#define MCO_EXPORT extern "C" __attribute__((visibility("default")))

namespace mco {

// One launch, already checked against the schema. Tensors are contiguous, and may be empty.
struct Launch {
  Shapes shapes;  // of the inputs
  DTypes dtypes;  // of the inputs
  Attrs attrs;
  Shapes output_shapes;
  DTypes output_dtypes;
  void* const* inputs;
  void* const* outputs;
};

// A kernel reports a failure by throwing a std::exception.
using Kernel = void (*)(const Launch&);

class AotExtra;

// MindSpore's number for a dtype.
enum class TypeId : int {};
using TypeIds = std::vector<TypeId>;

// Instances are static, and list themselves for the C interface in c_api.cpp.
class Operator {
 public:
  Operator(Schema schema, Kernel kernel);
  static const Operator& Named(const std::string& name);
  static const std::vector<const Operator*>& All();

  const Schema& schema() const { return schema_; }

  // Applies the schema's rules to the inputs of `launch`, and fills in the outputs' shapes and dtypes.
  void Check(Launch& launch) const;
  void Run(const Launch& checked) const { kernel_(checked); }

  Shapes AotInferShape(const int* ndims, int64_t* const* shapes, AotExtra* extra) const;
  TypeIds AotInferType(const TypeIds& inputs, AotExtra* extra) const;
  int AotRun(int count, void** params, const int* ndims, int64_t* const* shapes, const char** dtypes,
             AotExtra* extra) const;
  int AclnnGetWorkspaceSize(void* function, const std::vector<void*>& inputs,
                            const std::vector<void*>& outputs, void* size, void* executor) const;

 private:
  Schema schema_;
  Kernel kernel_;
};

Shapes ReadShapes(size_t count, const int* ndims, int64_t* const* shapes);

// For functions of the C interface: returns 0, or a status whose message is in mco_last_error().
int ReportErrors(const std::function<void()>& body);

// For a fault in a tensor's values, at which a kernel cannot raise. Each instance prints once.
class Warning {
 public:
  void Print(const std::string& message);

 private:
  std::atomic<bool> printed_{false};
};

// MindSpore expects one answer from an operator with one output, else a list.
template <int kOutputs, class List>
auto AotAnswer(List list) {
  if constexpr (kOutputs == 1) {
    return list[0];
  } else {
    return list;
  }
}

}  // namespace mco

// Exports Mco<Name>, Mco<Name>InferShape, Mco<Name>InferType and, for the NPU, Mco<Name>GetWorkSpaceSize, for
// mco::<Name>Schema(). Exported graphs store these names.
#define MCO_OPERATOR(Name, outputs, kernel)                                                             \
  static const ::mco::Operator k##Name##Operator(::mco::Name##Schema(), kernel);                        \
  MCO_EXPORT std::conditional_t<outputs == 1, ::mco::Shape, ::mco::Shapes> Mco##Name##InferShape(       \
      int* ndims, int64_t** shapes, ::mco::AotExtra* extra) {                                           \
    return ::mco::AotAnswer<outputs>(k##Name##Operator.AotInferShape(ndims, shapes, extra));            \
  }                                                                                                     \
  MCO_EXPORT std::conditional_t<outputs == 1, ::mco::TypeId, ::mco::TypeIds> Mco##Name##InferType(      \
      ::mco::TypeIds inputs, ::mco::AotExtra* extra) {                                                  \
    return ::mco::AotAnswer<outputs>(k##Name##Operator.AotInferType(inputs, extra));                    \
  }                                                                                                     \
  MCO_EXPORT int Mco##Name##GetWorkSpaceSize(void* function, std::vector<void*> inputs,                 \
                                             std::vector<void*> results, void* size, void* executor) {  \
    return k##Name##Operator.AclnnGetWorkspaceSize(function, inputs, results, size, executor);          \
  }                                                                                                     \
  MCO_EXPORT int Mco##Name(int count, void** params, int* ndims, int64_t** shapes, const char** dtypes, \
                           void* /*stream*/, ::mco::AotExtra* extra) {                                  \
    return k##Name##Operator.AotRun(count, params, ndims, shapes, dtypes, extra);                       \
  }
