// A graph that has been given a view reads later plain tensors with that view's strides, unless Python has
// installed the guard in ms_custom_ops/backends/views.py. A graph from a MindIR file can run without it.
#pragma once

#include <string>

namespace mco {

// Throws if the aclTensor, or a member of the aclTensorList, has an offset or is out of order, and the
// process has no guard. MindSpore logs the message, and the launch then fails for want of an executor. A view
// that the graph makes itself is harmless, but looks the same here.
void RefuseUnguardedView(const std::string& operator_name, const void* input, bool is_list);

}  // namespace mco
