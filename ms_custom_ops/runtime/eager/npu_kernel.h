// An aclnn operator, queued as MindSpore queues its own. CANN plans it once; later launches only change
// addresses.
#pragma once

#include <map>
#include <mutex>

#include "kernel.h"

namespace mco::eager {

// CANN's tensors, lists and executors are opaque, so this needs none of its headers.
struct Cann {
  explicit Cann(const std::map<std::string, uintptr_t>& functions) {
    const auto find = [&](auto*& function, const char* name) {
      function = FunctionAt<std::remove_reference_t<decltype(*function)>>(functions.at(name));
    };
    find(create_tensor, "aclCreateTensor");
    find(create_list, "aclCreateTensorList");
    find(destroy_tensor, "aclDestroyTensor");
    find(destroy_list, "aclDestroyTensorList");
    find(make_repeatable, "aclSetAclOpExecutorRepeatable");
    find(destroy_executor, "aclDestroyAclOpExecutor");
    find(set_address, "aclSetTensorAddr");
    find(set_member_address, "aclSetDynamicTensorAddr");
    find(last_error, "aclGetRecentErrMsg");
    find(call_first_stage, "caller");
    find(first_stage, "first_stage");
    find(second_stage, "second_stage");
  }

  void* (*create_tensor)(const int64_t* shape, uint64_t rank, int dtype, const int64_t* strides,
                         int64_t offset, int format, const int64_t* storage_shape, uint64_t storage_rank,
                         void* data);
  void* (*create_list)(void* const* tensors, uint64_t count);
  int (*destroy_tensor)(void*);
  int (*destroy_list)(void*);  // with its tensors
  int (*make_repeatable)(void* executor);
  int (*destroy_executor)(void* executor);
  int (*set_address)(void* executor, size_t argument, void* tensor, void* data);
  int (*set_member_address)(void* executor, size_t argument, size_t member, void* list, void* data);
  const char* (*last_error)();
  // Mco<Name>GetWorkSpaceSize of the CPU library, which knows the arguments of
  // aclnnMco<Name>GetWorkspaceSize.
  int (*call_first_stage)(void* function, std::vector<void*> inputs, std::vector<void*> outputs, void* bytes,
                          void* executor);
  void (*first_stage)();
  int (*second_stage)(void* workspace, uint64_t bytes, void* executor, void* stream);
};

// The tensor arguments of an aclnn function, and its attributes.
struct Signature {
  std::vector<int> inputs, outputs;  // the length of each list, or -1 for one tensor
  std::string attribute_kinds;       // 'b', 'i' or 'f' for each
  std::vector<char> bools;
  std::vector<int64_t> ints;
  std::vector<double> floats;
};

// CANN's plan for a launch, with the descriptions of the tensors that it refers to.
class Executor {
 public:
  Executor(const Cann& cann, const std::string& name) : cann_(cann), name_(name) {}

  ~Executor() {
    if (repeatable_) cann_.destroy_executor(handle_);
    for (const Argument& each : arguments_)
      (each.members < 0 ? cann_.destroy_tensor : cann_.destroy_list)(each.handle);
  }

  void Plan(Signature& signature, const std::vector<ms::Tensor>& inputs,
            const std::vector<ms::Tensor>& outputs) {
    std::vector<void*> given = Describe(signature.inputs, inputs);
    char* bools = signature.bools.data();
    int64_t* ints = signature.ints.data();
    double* floats = signature.floats.data();
    for (char kind : signature.attribute_kinds) {
      given.push_back(kind == 'b'   ? static_cast<void*>(bools++)
                      : kind == 'i' ? static_cast<void*>(ints++)
                                    : floats++);
    }
    void* const function = reinterpret_cast<void*>(cann_.first_stage);
    Require(cann_.call_first_stage(function, given, Describe(signature.outputs, outputs), &bytes_, &handle_));
    repeatable_ = cann_.make_repeatable(handle_) == 0;
  }

  uint64_t workspace_bytes() const { return bytes_; }
  bool repeatable() const { return repeatable_; }

  // A schema has no single tensor after a list, so CANN's two ways to count arguments agree.
  void Launch(void* const* addresses, void* workspace, void* stream) const {
    for (size_t index = 0; repeatable_ && index < arguments_.size(); ++index) {
      const Argument& argument = arguments_[index];
      if (argument.members < 0) Require(cann_.set_address(handle_, index, argument.handle, *addresses++));
      for (int member = 0; member < argument.members; ++member) {
        Require(cann_.set_member_address(handle_, index, member, argument.handle, *addresses++));
      }
    }
    Require(cann_.second_stage(workspace, bytes_, handle_, stream));
  }

 private:
  struct Argument {
    void* handle;
    int members;
  };

  std::vector<void*> Describe(const std::vector<int>& lengths, const std::vector<ms::Tensor>& tensors) {
    std::vector<void*> handles;
    auto next = tensors.begin();
    for (int length : lengths) {
      std::vector<void*> members;
      for (int i = 0; i < std::abs(length); ++i) members.push_back(Describe(*next++));
      handles.push_back(length < 0 ? members[0] : cann_.create_list(members.data(), members.size()));
      arguments_.push_back({handles.back(), length});
    }
    return handles;
  }

  // A contiguous view is described from its first element, so that one plan serves every offset.
  void* Describe(const ms::Tensor& tensor) const {
    static const std::map<mindspore::TypeId, int> kDTypes = {
        {mindspore::kNumberTypeFloat32, 0}, {mindspore::kNumberTypeFloat16, 1},
        {mindspore::kNumberTypeInt8, 2},    {mindspore::kNumberTypeInt32, 3},
        {mindspore::kNumberTypeInt64, 9},   {mindspore::kNumberTypeBFloat16, 27}};
    constexpr int kFormatND = 2;
    const std::vector<int64_t>& shape = tensor.shape();
    std::vector<int64_t> strides(shape.size());
    int64_t elements = 1;
    for (size_t axis = shape.size(); axis-- > 0; elements *= shape[axis]) strides[axis] = elements;
    return cann_.create_tensor(shape.data(), shape.size(), kDTypes.at(tensor.data_type()), strides.data(), 0,
                               kFormatND, &elements, 1, AddressOf(tensor));
  }

  void Require(int status) const {
    if (status == 0) return;
    const char* const reason = cann_.last_error();
    throw std::runtime_error(name_ + ": CANN failed with status " + std::to_string(status) + ". " +
                             (reason ? reason : ""));
  }

  const Cann cann_;
  const std::string name_;
  std::vector<Argument> arguments_;
  void* handle_ = nullptr;
  uint64_t bytes_ = 0;
  bool repeatable_ = false;
};

class NpuKernel : public Kernel {
 public:
  NpuKernel(const Cann& cann, Signature signature) : cann_(cann), signature_(std::move(signature)) {}

  void Launch(const std::string& name, const Tensors& inputs, std::vector<ms::Tensor> outputs) override {
    for (const TensorPtr& input : inputs) input->set_need_pipeline_sync(true);
    auto self = std::static_pointer_cast<NpuKernel>(shared_from_this());
    auto runner = std::make_shared<Queued>(std::move(self), name, inputs, std::move(outputs));

    // Each of MindSpore's queues takes tasks from one thread at a time, so this enters at the first.
    static std::mutex one_at_a_time;
    std::unique_lock<std::mutex> lock(one_at_a_time, std::try_to_lock);
    if (!lock) {
      const py::gil_scoped_release released;
      lock.lock();
    }
    mindspore::pynative::DispatchOp(
        std::make_shared<mindspore::pynative::PassthroughFrontendTask>([runner] { runner->Queue(); }, [] {}));
  }

 private:
  // Runs on the launch thread.
  struct Start : ms::pynative::PyboostRunner {
    Start(const std::string& name, std::shared_ptr<Executor> own, std::vector<void*> data, void* workspace,
          void* stream)
        : PyboostRunner(name), executor(std::move(own)), addresses(std::move(data)) {
      _workspace_ptr_ = workspace, _stream_ = stream;
    }

    void Queue() { _DispatchLaunchTask(); }
    void LaunchKernel() override { executor->Launch(addresses.data(), _workspace_ptr_, _stream_); }

    const std::shared_ptr<Executor> executor;
    const std::vector<void*> addresses;
  };

  struct Queued : Runner {
    Queued(std::shared_ptr<NpuKernel> own, const std::string& name, const Tensors& in,
           std::vector<ms::Tensor> out)
        : Runner(name, in, std::move(out)),
          kernel(std::move(own)),
          addresses(_inputs_.size() + _outputs_.size()) {
      for (const ms::Tensor& input : _inputs_) {
        if (!input.tensor()->storage_info() || input.format() != "FRACTAL_NZ") continue;
        throw py::value_error(name + ": a tensor has the format FRACTAL_NZ, but needs ND");
      }
    }

    void Queue() { _Run(); }

    // On the thread that hands out memory.
    size_t CalcWorkspace() override {
      ReadAddresses(addresses.data());
      if (!(executor = kernel->executor_)) {
        executor = std::make_shared<Executor>(kernel->cann_, _op_name_);
        executor->Plan(kernel->signature_, _inputs_, _outputs_);
        if (executor->repeatable()) kernel->executor_ = executor;
      }
      return executor->workspace_bytes();
    }

    // The tensors stay behind. So their memory serves the next operators, as after a built-in, and does not
    // wait for the launch thread.
    void _DispatchLaunchTask() override {
      std::make_shared<Start>(_op_name_, executor, std::move(addresses), _workspace_ptr_, _stream_)->Queue();
      ProcessCrossStreamAddress();
    }

    void LaunchKernel() override {}

    std::shared_ptr<NpuKernel> kernel;
    std::vector<void*> addresses;
    std::shared_ptr<Executor> executor;
  };

  const Cann cann_;
  Signature signature_;
  std::shared_ptr<Executor> executor_;
};

}  // namespace mco::eager
