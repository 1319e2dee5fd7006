// The tensors that a backward pass will read. The last of them are the operator's own results, with the
// indices `outputs`.
#pragma once

#include "mindspore.h"

namespace mco::eager {

namespace autograd = mindspore::pynative::autograd;

#if __has_include("pynative/backward/saved_tensor.h")

// MindSpore keeps them, so that its hooks on saved tensors apply: recomputation, and offloading.
struct Saved {
  void Keep(autograd::AutogradContext& context, const Tensors& tensors,
            const std::vector<size_t>& /*outputs*/) {
    context.SaveForBackward(tensors);
  }

  Tensors Read(const autograd::AutogradContext& context, const autograd::BackwardNodePtr&) const {
    return context.GetSavedTensors();
  }
};

#else

// MindSpore 2.7 has no such hooks, and cannot give saved tensors back to an operator with several outputs.
class Saved {
 public:
  void Keep(autograd::AutogradContext&, const Tensors& tensors, const std::vector<size_t>& outputs) {
    tensors_ = tensors;
    outputs_ = outputs;
    first_output_ = tensors.size() - outputs.size();
    for (const TensorPtr& tensor : tensors) versions_.push_back(tensor->version().current_version());
    // An output itself would keep its node alive, and so itself.
    for (size_t i = first_output_; i < tensors.size(); ++i) tensors_[i] = Alias(tensors[i], nullptr);
  }

  Tensors Read(const autograd::AutogradContext&, const autograd::BackwardNodePtr& node) const {
    Tensors tensors = tensors_;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i]->version().current_version() != versions_[i]) {
        throw std::runtime_error(node->name() +
                                 ": a tensor that its gradient needs has been modified in place");
      }
      if (i < first_output_) continue;
      const auto origin = std::make_shared<autograd::AutoGradMetaData>(node, mindspore::InputType::kOpOutput);
      origin->set_output_index(outputs_[i - first_output_]);
      tensors[i] = Alias(tensors[i], origin);
    }
    return tensors;
  }

 private:
  static TensorPtr Alias(const TensorPtr& tensor, const autograd::AutoGradMetaDataPtr& origin) {
    const auto alias = std::make_shared<mindspore::tensor::Tensor>(*tensor);
    alias->set_auto_grad_meta_data(origin);
    return alias;
  }

  Tensors tensors_;
  std::vector<uint32_t> versions_;
  std::vector<size_t> outputs_;
  size_t first_output_ = 0;
};

#endif

}  // namespace mco::eager
