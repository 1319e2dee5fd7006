// Records a launch for MindSpore's backward pass, which then calls the operator's Python bprop.
#pragma once

#include "saved.h"

namespace mco::eager {

// An operator at one set of shapes, as its backward pass sees it.
struct Gradient {
  std::string name;
  Specs inputs, outputs;
  // Never released, since a record may end on a thread without the GIL. None for an operator without a
  // gradient.
  py::handle bprop;
  // For each input and then each output, the inputs whose gradients read its values.
  std::vector<std::vector<size_t>> readers;
  size_t differentiable_outputs;  // the leading ones
};

// While it lives, recording happens in this thread. Else it would wake a thread, which then spins for a
// while.
template <class Queue, class = void>
struct Bypass {
  explicit Bypass(Queue&) {}  // an older MindSpore cannot undo it
};

template <class Queue>
struct Bypass<Queue, std::void_t<decltype(&Queue::SetMultiThreadDisabled)>> {
  explicit Bypass(Queue& own) : queue(own), before(own.IsMultiThreadDisabled()) {
    queue.SetMultiThreadDisabled(true);
  }
  ~Bypass() { queue.SetMultiThreadDisabled(before); }

  Queue& queue;
  const bool before;
};

class Node : public autograd::CppFunctionNode<Node> {
 public:
  explicit Node(std::shared_ptr<const Gradient> gradient)
      : CppFunctionNode(gradient->name, gradient->outputs.size()), gradient_(std::move(gradient)) {}

  // Called with the frontend idle.
  static void Record(const std::shared_ptr<const Gradient>& gradient, const Tensors& inputs,
                     Tensors* outputs) {
    if (!mindspore::pynative::GradState::Get().RequiresGrad()) return;
    WaitForRecords();
    const auto node = Create<Node>(gradient);
    std::vector<bool> traced;
    for (const TensorPtr& input : inputs) traced.push_back(node->context_.NeedGrad(input));
    if (std::find(traced.begin(), traced.end(), true) == traced.end()) return;

    Tensors kept;
    std::vector<size_t> kept_outputs;
    for (size_t i = 0; i < gradient->readers.size(); ++i) {
      const std::vector<size_t>& readers = gradient->readers[i];
      node->kept_.push_back(
          std::any_of(readers.begin(), readers.end(), [&](size_t reader) { return traced[reader]; }));
      if (!node->kept_.back()) continue;
      if (i >= inputs.size()) kept_outputs.push_back(i - inputs.size());
      kept.push_back(i < inputs.size() ? inputs[i] : outputs->at(kept_outputs.back()));
    }
    autograd::AutogradContext& context = node->context_;
    node->SetContextBackwardNode(node);
    node->saved_.Keep(context, kept, kept_outputs);

    // That list would keep tensors that a recomputation drops, and an output would keep itself.
    const std::shared_ptr<void> forget(nullptr, [&](void*) { context.SaveForBackward({}); });
    const Bypass<mindspore::runtime::AsyncRQueue> bypass(*Pipeline::Get().bprop_stage());
    CppFunctionDoGrad(&context, inputs, outputs);
    WaitForRecords();
  }

  mindspore::ValuePtrList CallBackward(const mindspore::ValuePtrList& incoming) override {
    const Gradient& gradient = *gradient_;
    if (gradient.bprop.is_none() || ReachesHiddenOutput(incoming)) {
      throw std::runtime_error(gradient.name +
                               "'s bprop not defined: the kernels have no second-order gradients. " +
                               "Use backend='reference' for those, under ms.jit: in PyNative mode, some of "
                               "MindSpore's own are wrong without an error.");
    }
    if (released_)
      throw std::runtime_error(gradient.name + ": a second backward pass needs retain_graph=True");
    const Tensors douts = WithZeros(incoming);
    const std::vector<bool> wanted = Wanted();

    const py::gil_scoped_acquire held;
    const py::tuple results = py::reinterpret_steal<py::object>(
        Checked(PyObject_Call(gradient.bprop.ptr(), Arguments(douts, wanted).ptr(), nullptr)));
    mindspore::ValuePtrList outgoing(wanted.size(), mindspore::kNone);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (const py::object result = results[i]; wanted[i] && !result.is_none()) {
        outgoing[i] = mindspore::tensor::ConvertToTensor(result);
      }
    }
    WaitForFrontend();  // the backward pass queues its own operators after that stage
    return outgoing;
  }

  void Release() override {
    released_ = true;
    saved_ = {};
    CppFunctionNode::Release();
  }

  // The base class's CallBackward names it.
  static Tensors Backward(autograd::AutogradContext*, const Tensors&) {
    throw std::logic_error("not called");
  }

 private:
  static void WaitForRecords() { WaitFor(*Pipeline::Get().bprop_stage()); }

  static PyObject* Checked(PyObject* result) { return result ? result : throw py::error_already_set(); }

  // A tensor may be traced, and yet lead to nothing that this backward pass was asked for.
  std::vector<bool> Wanted() const {
    const auto pass = autograd::impl::CurrentAutoDiffEngine();
    std::vector<bool> wanted;
    for (const autograd::Edge& edge : next_edges()) {
      wanted.push_back(edge.is_defined() && (!pass || pass->IsInExecGraph(edge.grad_node)));
    }
    return wanted;
  }

  // The other float outputs are read only by the bprop, so only a second-order gradient gets to them.
  bool ReachesHiddenOutput(const mindspore::ValuePtrList& incoming) const {
    for (size_t i = gradient_->differentiable_outputs; i < incoming.size(); ++i) {
      const bool is_index = mindspore::TypeIdToType(gradient_->outputs[i].dtype)->isa<mindspore::Int>();
      if (!is_index && !incoming[i]->isa<mindspore::None>()) return true;
    }
    return false;
  }

  // The gradients of the differentiable outputs. One that nothing used gets zeros.
  Tensors WithZeros(const mindspore::ValuePtrList& incoming) const {
    Tensors douts;
    for (size_t i = 0; i < gradient_->differentiable_outputs; ++i) {
      douts.push_back(incoming[i]->cast<TensorPtr>());
      if (douts.back()) continue;
      const auto like = gradient_->outputs[i].Make().tensor()->ToAbstract();
      like->set_value(mindspore::kValueAny);
      douts.back() = autograd::GradPreProcess({incoming[i]}, {like}, true, gradient_->name)[0];
    }
    return douts;
  }

  // The inputs, out and dout. An input that was not kept has only a shape and a dtype, and such an output
  // is None.
  py::tuple Arguments(const Tensors& douts, const std::vector<bool>& wanted) {
    static const py::handle kWanted = PyUnicode_InternFromString("gradient_is_wanted");
    const Tensors saved = saved_.Read(context_, shared_from_this());
    auto next = saved.begin();
    const size_t inputs = wanted.size(), outputs = gradient_->outputs.size();
    py::tuple arguments(inputs + 2), out(outputs), dout(outputs);
    for (size_t i = 0; i < inputs; ++i) {
      const py::object input = ToPython(kept_[i] ? *next++ : TensorPtr(gradient_->inputs[i].Make().tensor()));
      py::setattr(input, kWanted, wanted[i] ? Py_True : Py_False);
      arguments[i] = input;
    }
    for (size_t i = 0; i < outputs; ++i) {
      out[i] = kept_[inputs + i] ? ToPython(*next++) : py::none();
      dout[i] = i < douts.size() ? ToPython(douts[i]) : py::none();
    }
    arguments[inputs] = OneOrAll(out);
    arguments[inputs + 1] = OneOrAll(dout);
    return arguments;
  }

  const std::shared_ptr<const Gradient> gradient_;
  std::vector<bool> kept_;
  Saved saved_;
  std::atomic<bool> released_{false};
};

}  // namespace mco::eager
