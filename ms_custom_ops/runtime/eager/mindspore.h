// The parts of MindSpore that the eager module uses. Their headers have moved between releases.
#pragma once

#if __has_include("include/pynative/backward/function.h")
#include "include/pynative/backward/function.h"
#include "include/pynative/utils/pyboost/custom/pyboost_extension.h"
#else
#include "ms_extension/api.h"
#include "pynative/backward/function.h"
#endif
#if __has_include("include/utils/pynative/grad_state.h")
#include "include/utils/pynative/grad_state.h"
#else
#include "include/common/pynative/grad_state.h"
#endif
#if __has_include("include/runtime/pipeline/pipeline.h")
#include "include/runtime/pipeline/pipeline.h"
#else
#include "runtime/pipeline/pipeline.h"
#endif
#include "actor/actormgr.h"
#include "pybind11/stl.h"

namespace mco::eager {

namespace py = pybind11;
using mindspore::runtime::Pipeline;
using mindspore::tensor::TensorPtr;
using Tensors = std::vector<TensorPtr>;

// A tensor without its data.
struct Spec {
  mindspore::TypeId dtype;
  std::vector<int64_t> shape;

  ms::Tensor Make() const { return ms::Tensor(dtype, shape); }
};

using Specs = std::vector<Spec>;

// Python reads a tensor only after MindSpore's queues have run, if it has this mark.
inline py::object ToPython(const TensorPtr& tensor) {
  tensor->set_need_pipeline_sync(true);
  return py::reinterpret_steal<py::object>(mindspore::tensor::Wrap(tensor));
}

// One result stands alone, and several are a tuple.
inline py::object OneOrAll(py::tuple items) { return items.size() == 1 ? py::object(items[0]) : items; }

// Of the first element, once the tensor has its memory.
inline void* AddressOf(const ms::Tensor& tensor) {
  const TensorPtr& own = tensor.tensor();
  if (own->DataSize() == 0) return nullptr;
  char* const storage = static_cast<char*>(own->device_address()->GetMutablePtr());
  if (storage == nullptr) throw std::runtime_error("ms_custom_ops: a tensor has no data");
  return own->storage_info() ? storage + own->storage_offset() * own->DataItemSize() : storage;
}

// PyNative mode has a thread for each stage of an operator: shapes (the frontend), the record of its
// gradient, memory, and the launch. Waiting for one of them is not waiting for a device.
// MindSpore's own wait holds on to its core, which that thread may need.
inline void Drain(mindspore::runtime::AsyncRQueue& queue) {
  while (!queue.Empty() && queue.CanPush())
    std::this_thread::yield();  // a stage's thread cannot wait for itself
}

// For a caller with the GIL. Another thread has it meanwhile, and may queue more.
inline void WaitFor(mindspore::runtime::AsyncRQueue& queue) {
  while (!queue.Empty() && queue.CanPush()) {
    const py::gil_scoped_release released;
    Drain(queue);
    queue.Wait();  // raises the error of a task that failed
  }
}

inline void WaitForFrontend() { WaitFor(*Pipeline::Get().frontend_stage()); }

}  // namespace mco::eager
