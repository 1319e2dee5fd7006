// What launches one operator on tensors of one set of shapes and dtypes.
#pragma once

#include "mindspore.h"

namespace mco::eager {

// Python hands over the addresses of C functions as integers.
template <class Function>
Function* FunctionAt(uintptr_t address) {
  return reinterpret_cast<Function*>(address);
}

// Gives a launch's tensors their memory.
class Runner : public ms::pynative::PyboostRunner {
 public:
  Runner(const std::string& name, const Tensors& inputs, std::vector<ms::Tensor> outputs)
      : PyboostRunner(name) {
    _inputs_.reserve(inputs.size());
    for (const TensorPtr& input : inputs) _inputs_.emplace_back(input);
    _outputs_ = std::move(outputs);
    PyboostRunner::_PrepareStream();
    PyboostRunner::_PrepareDeviceAddress();
  }

 protected:
  // The inputs', then the outputs'.
  void ReadAddresses(void** addresses) const {
    for (const ms::Tensor& tensor : _inputs_) *addresses++ = AddressOf(tensor);
    for (const ms::Tensor& tensor : _outputs_) *addresses++ = AddressOf(tensor);
  }

 private:
  void _PrepareStream() override {}
  void _PrepareDeviceAddress() override {}
};

// MindSpore's threads may hold one for a while, so a kernel owns nothing of Python's.
class Kernel : public std::enable_shared_from_this<Kernel> {
 public:
  virtual ~Kernel() = default;

  // Called with the GIL, and with the frontend idle. The inputs are contiguous.
  virtual void Launch(const std::string& name, const Tensors& inputs, std::vector<ms::Tensor> outputs) = 0;
};

}  // namespace mco::eager
