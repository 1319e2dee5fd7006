// Launches any operator in PyNative mode, and records its gradient. plans.py is the other side.
// It is compiled for the installed MindSpore, by backends/eager_build.py.
#include <charconv>

#include "gradient.h"
#include "host_kernel.h"
#include "npu_kernel.h"

namespace mco::eager {
namespace {

using Described = std::vector<std::pair<std::string, std::vector<int64_t>>>;  // dtypes and shapes

Specs ToSpecs(const Described& tensors) {
  Specs specs;
  for (const auto& [dtype, shape] : tensors) specs.push_back({mindspore::StringToTypeId(dtype), shape});
  return specs;
}

// "Float32 2 3;Int32 4;", a quick key for a cache. None unless all are tensors, and none is a DTensor.
py::object Describe(const py::tuple& tensors) {
  static const py::handle kToLocal = PyUnicode_InternFromString("to_local");
  std::string text;
  for (const py::handle item : tensors) {
    if (!mindspore::tensor::IsTensorPy(item) || _PyType_Lookup(Py_TYPE(item.ptr()), kToLocal.ptr())) {
      return py::none();
    }
    const TensorPtr tensor = mindspore::tensor::ConvertToTensor(item);
    text += mindspore::TypeIdToString(tensor->data_type());
    for (int64_t length : tensor->shape()) {
      char digits[24] = " ";
      text.append(digits, std::to_chars(digits + 1, std::end(digits), length).ptr);
    }
    text += ';';
  }
  return py::str(text);
}

// One operator, with its attributes, for tensors that Describe gives one text for.
class Plan {
 public:
  Plan(std::shared_ptr<Kernel> kernel, Gradient gradient, std::vector<bool> written, py::function regularize)
      : kernel_(std::move(kernel)),
        gradient_(std::make_shared<Gradient>(std::move(gradient))),
        written_(std::move(written)),
        regularize_(std::move(regularize)) {}

  py::object operator()(const py::tuple& given) const {
    const Tensors inputs = Read(given);
    Tensors outputs;
    std::vector<ms::Tensor> fresh;
    for (const Spec& output : gradient_->outputs) {
      fresh.push_back(output.Make());
      outputs.push_back(fresh.back().tensor());
    }
    kernel_->Launch(gradient_->name, inputs, std::move(fresh));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (written_[i]) inputs[i]->BumpVersion();  // a backward pass that kept the old values now fails
    }
    Node::Record(gradient_, inputs, &outputs);
    py::tuple results(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) results[i] = ToPython(outputs[i]);
    return OneOrAll(results);
  }

 private:
  Tensors Read(const py::tuple& given) const {
    WaitForFrontend();
    Tensors inputs;
    for (const py::handle item : given) {
      TensorPtr tensor = mindspore::tensor::ConvertToTensor(item);
      const bool is_odd_view =
          tensor->storage_info() && (!tensor->is_contiguous() || written_.at(inputs.size()));
      if (is_odd_view || MayLackData(item, tensor)) {
        tensor = mindspore::tensor::ConvertToTensor(regularize_(inputs.size(), item));
      }
      inputs.push_back(tensor);
    }
    WaitForFrontend();
    return inputs;
  }

  static bool MayLackData(py::handle item, const TensorPtr& tensor) {
    using Object = mindspore::tensor::PyType<mindspore::tensor::TensorPy>;
    if (!tensor->device_address()) return true;
    if (tensor->device_address()->GetMutablePtr()) return false;
    const py::object initializer = reinterpret_cast<Object*>(item.ptr())->value.GetInitializer();
    return initializer && !initializer.is_none();
  }

  const std::shared_ptr<Kernel> kernel_;
  const std::shared_ptr<const Gradient> gradient_;
  const std::vector<bool> written_;
  const py::function regularize_;  // of an input's index and tensor: refuses it, or makes it contiguous
};

}  // namespace
}  // namespace mco::eager

PYBIND11_MODULE(mco_eager, module) {
  using namespace mco::eager;
  using KernelPtr = std::shared_ptr<Kernel>;

  py::class_<Kernel, KernelPtr>(module, "Kernel", py::module_local());
  module.def("describe", &Describe);
  module.def("host_kernel", [](uintptr_t run_bound, uintptr_t last_error, uintptr_t bound, uintptr_t data) {
    return KernelPtr(new HostKernel(run_bound, last_error, bound, data));
  });
  module.def("npu_kernel", [](const std::map<std::string, uintptr_t>& functions, std::vector<int> inputs,
                              std::vector<int> outputs, const py::tuple& attrs) {
    Signature signature{inputs, outputs, "", {}, {}, {}};
    for (const py::handle value : attrs) {
      const char kind = PyBool_Check(value.ptr()) ? 'b' : PyLong_Check(value.ptr()) ? 'i' : 'f';
      signature.attribute_kinds += kind;
      if (kind == 'b') signature.bools.push_back(value.cast<bool>());
      if (kind == 'i') signature.ints.push_back(value.cast<int64_t>());
      if (kind == 'f') signature.floats.push_back(value.cast<double>());
    }
    return KernelPtr(new NpuKernel(Cann(functions), signature));
  });
  module.def("plan", [](KernelPtr kernel, std::string name, const Described& inputs, const Described& outputs,
                        std::vector<bool> written, py::function regularize, py::object bprop,
                        std::vector<std::vector<size_t>> readers, size_t differentiable) {
    Gradient gradient{name, ToSpecs(inputs), ToSpecs(outputs), bprop.release(), readers, differentiable};
    return py::cpp_function(Plan(kernel, gradient, written, regularize));
  });
}
