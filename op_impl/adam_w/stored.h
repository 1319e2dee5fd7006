// McoAdamW, which graphs that were exported before 0.2.0 name. It returns the next step count, as an NPU
// cannot.
#pragma once

#include "op_impl/common/aot/operator.h"
#include "tiling/adam_w_shape.h"

namespace mco {

inline Schema AdamWSchema() {
  return {"stored_adam_w",
          {{"squares", Only("float32")},
           {"step", Only("int32")},
           {"rate", Only("float32")},
           {"decay", Only("float32")},
           ListOf("weights", AnyFloat(), Use::kWritten),
           ListOf("gradients", Float32Or("weights")),
           ListOf("moment1", Only("float32"), Use::kWritten),
           ListOf("moment2", Only("float32"), Use::kWritten)},
          {{"count", AttrType::kInt},
           {"one_minus_beta1", AttrType::kFloat},
           {"one_minus_beta2", AttrType::kFloat},
           {"eps", AttrType::kFloat},
           {"max_grad_norm", AttrType::kFloat}},
          {{"norm", Only("float32")}, {"next_step", Only("int32")}},
          [](const Shapes&, const Attrs&) { return Shapes{Shape(), Shape(1, 1)}; },
          Kernels::kCpu};
}

// Launches apply_adam_w, which counts in the output `next_step`.
inline void StoredAdamW(const Launch& stored) {
  std::vector<void*> inputs(stored.inputs, stored.inputs + stored.shapes.size());
  inputs[kStepsTaken] = stored.outputs[1];
  Launch launch = stored;
  launch.inputs = inputs.data();
  launch.attrs.Add({"advance", AttrType::kBool}, true);
  const Operator& apply = Operator::Named("apply_adam_w");
  apply.Check(launch);
  *static_cast<int32_t*>(stored.outputs[1]) = *static_cast<const int32_t*>(stored.inputs[kStepsTaken]);
  apply.Run(launch);
}

}  // namespace mco

MCO_OPERATOR(AdamW, 2, mco::StoredAdamW)
