// The two stages of an aclnn operator, and the executor between them.
//
// The first stage fixes shapes, strides and attributes. A built-in operator's executor then reads the
// addresses from the caller's aclTensors. A generated operator's keeps its own, which are set by number.
#include <deque>
#include <mutex>
#include <unordered_set>

#include "tensor.h"

namespace stand_in {
namespace {

constexpr size_t kLongestList = 256;

bool IsContiguous(const Tensor& tensor) {
  bool contiguous = true;
  int64_t elements = 1;
  for (size_t axis = tensor.strides.size(); axis-- > 0; elements *= tensor.shape[axis])
    contiguous &= tensor.shape[axis] == 1 || tensor.strides[axis] == elements;
  return contiguous || elements == 0;
}

bool IsInsideStorage(const Tensor& view) {
  int64_t last = view.offset;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) last += (view.shape[axis] - 1) * view.strides[axis];
  return last < view.stored;
}

}  // namespace

struct Executor {
  std::string Call(const char* stage, uint64_t workspace_bytes) const {
    std::vector<std::string> items;
    for (const Argument& each : arguments) items.push_back(each.object ? each.object->Describe() : each.json);
    return R"({"stage": )" + Json(stage) + R"(, "name": )" + Json(name) + R"(, "arguments": )" + Json(items) +
           R"(, "workspace": )" + Json(workspace_bytes) + "}";
  }

  // MindSpore ignores the status of setting an address, so the launch fails too.
  int Spoil(const std::string& reason) {
    if (fault.empty()) fault = reason;
    return Fail(name + (": " + reason));
  }

  // A strided tensor is copied by a built-in operator first, so that one's storage stays the caller's.
  Tensor* Keep(const Tensor* given) {
    if (!given) return Spoil("a tensor is null"), nullptr;
    tensors.push_back(*given);
    if (IsContiguous(*given)) {
      tensors.back().storage = std::make_shared<Storage>(*given->storage);
    } else if (!IsInsideStorage(*given)) {
      Spoil("a view reaches beyond its storage");
    }
    return &tensors.back();
  }

  void KeepTensors() {
    for (Argument& argument : arguments) {
      if (argument.json != "null") continue;  // an attribute
      groups.emplace_back();
      if (const auto* list = dynamic_cast<const TensorList*>(argument.object)) {
        if (list->tensors.empty() || list->tensors.size() > kLongestList)
          Spoil("a list has " + Json(list->tensors.size()) + " tensors");
        for (const Tensor* member : list->tensors) groups.back().tensors.push_back(Keep(member));
        argument.object = &groups.back();
      } else {
        groups.back().tensors = {Keep(dynamic_cast<const Tensor*>(argument.object))};
        argument.object = groups.back().tensors[0];
      }
    }
  }

  int SetAddress(Tensor* kept, const Tensor& given) {
    if (!kept) return Spoil("an address was set for a tensor that the call does not have");
    // CANN does not check this, and would read or write out of bounds.
    if (kept->shape != given.shape || kept->dtype != given.dtype)
      return Spoil("a tensor of shape " + Json(kept->shape) + " got the address of one of " +
                   Json(given.shape));
    if (IsContiguous(*kept)) kept->storage->data = given.storage->data, kept->offset = given.offset;
    return 0;
  }

  const char* name;
  bool generated;
  std::vector<Argument> arguments;
  std::deque<Tensor> tensors;     // as aclSetTensorAddr numbers them: each member of a list counts
  std::deque<TensorList> groups;  // as aclSetDynamicTensorAddr numbers them: one for each argument
  std::string fault;
  bool repeatable = false;
};

namespace {

// CANN hands a spent executor to the next call, so using one again would disturb that call.
class Executors {
 public:
  Executor* Add(Executor* executor) {
    const Lock lock(mutex_);
    return *all_.insert(executor).first;
  }

  bool Has(Executor* executor) {
    const Lock lock(mutex_);
    return all_.count(executor);
  }

  void Destroy(Executor* executor) {
    const Lock lock(mutex_);
    all_.erase(executor);
    delete executor;
  }

 private:
  using Lock = std::lock_guard<std::mutex>;

  std::mutex mutex_;
  std::unordered_set<Executor*> all_;
};

Executors& live = *new Executors;  // MindSpore destroys executors while the process exits

int Spent() { return Fail("the executor is null, destroyed, or was launched without being repeatable"); }

int CheckCaller(const Executor& executor) {
  if (!executor.fault.empty()) return Fail(executor.name + (": " + executor.fault));
  if (executor.generated && !has_context)
    return Fail(executor.name + std::string(": this thread has no context"));
  return 0;
}

int Run(void* workspace, uint64_t bytes, Executor& executor) {
  const size_t offset = static_cast<char*>(workspace) - DeviceMemory();
  if (bytes && offset > kMemoryBytes - bytes)
    return Fail(executor.name + std::string(": the workspace is not in the device's memory"));
  for (const Tensor& tensor : executor.tensors) {
    if (tensor.storage->destroyed) executor.fault = "a strided aclTensor was destroyed before the launch";
  }
  if (const int status = CheckCaller(executor)) return status;
  return IsIdle() ? 0 : Request(executor.Call("launch", bytes));
}

}  // namespace

int Prepare(const char* name, bool generated, std::vector<Argument> arguments, uint64_t* workspace_bytes,
            Executor** executor) {
  ++stand_in_plans;
  if (!workspace_bytes || !executor) return Fail(name + std::string(": a pointer for a result is null"));
  std::unique_ptr<Executor> made(new Executor{name, generated, std::move(arguments)});
  if (generated) made->KeepTensors();
  *workspace_bytes = 0;
  int status = CheckCaller(*made);
  if (!status && !IsIdle()) status = Request(made->Call("prepare", 0), workspace_bytes);
  if (!status) *executor = live.Add(made.release());
  return status;
}

int Launch(void* workspace, uint64_t workspace_bytes, Executor* executor) {
  ++stand_in_launches;
  if (!live.Has(executor)) return Spent();
  const int status = Run(workspace, workspace_bytes, *executor);
  if (!executor->repeatable) live.Destroy(executor);
  return status;
}

extern "C" {

// A generated operator needs none of these.
int aclnnInit() { return 0; }
int aclnnFinalize() { return 0; }
int InitHugeMemThreadLocal() { return 0; }
void UnInitHugeMemThreadLocal() {}
void ReleaseHugeMem() {}

int aclSetAclOpExecutorRepeatable(Executor* executor) {
  if (!live.Has(executor)) return Spent();
  return executor->repeatable = true, 0;
}

int aclDestroyAclOpExecutor(Executor* executor) {
  if (!live.Has(executor)) return Spent();
  return live.Destroy(executor), 0;
}

int aclSetTensorAddr(Executor* executor, size_t index, Tensor* tensor, void* data) {
  if (!live.Has(executor)) return Spent();
  if (!tensor) return executor->Spoil("an address was set for a null tensor");
  tensor->storage->data = data;
  if (!executor->generated) return 0;
  return executor->SetAddress(index < executor->tensors.size() ? &executor->tensors[index] : nullptr,
                              *tensor);
}

int aclSetDynamicTensorAddr(Executor* executor, size_t index, size_t member, TensorList* list, void* data) {
  if (!live.Has(executor)) return Spent();
  if (!list || member >= list->tensors.size()) return executor->Spoil("an address was set beyond a list");
  list->tensors[member]->storage->data = data;
  if (!executor->generated) return 0;
  const auto& groups = executor->groups;
  const bool exists = index < groups.size() && member < groups[index].tensors.size();
  return executor->SetAddress(exists ? groups[index].tensors[member] : nullptr, *list->tensors[member]);
}

}  // extern "C"

}  // namespace stand_in
