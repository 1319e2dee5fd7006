#include "op_impl/emulator/vector/library.h"

namespace mco::emulator {

void UseScratch(const VectorCall& call, const Scratch& scratch, int64_t least_bytes,
                const std::vector<LocalOperand>& operands) {
  Core& core = Core::Current();
  if (!scratch.tensor) return core.ub().RequireSpare(least_bytes, call.name, call.site);
  RequireRange(call.site, "the size of the scratch tensor", scratch.tensor->GetSize(), least_bytes,
               INT32_MAX);
  if (scratch.tensor->GetSize() < kBlockBytes) return;
  const LocalOperand used{kWrite, scratch.tensor->emulated(), scratch.tensor->GetSize()};
  for (const LocalOperand& operand : operands) RequireDisjoint(call, used, operand);
  // Its first and last blocks stand for all of it, which would count as work in a trace.
  const LocalOperand ends{kWrite, used.start, kBlockBytes, 2,
                          used.row_bytes / kBlockBytes * kBlockBytes - kBlockBytes};
  if (core.Issue({call.name, call.site, kVector, 0, {ends}})) core.ub().Forget(used.start.byte, used.End());
}

void StartInstructions(const VectorCall& call, int64_t count) {
  for (int64_t i = 0; i < count; ++i) Core::Current().Issue({call.name, call.site, kVector, 0, {}});
}

}  // namespace mco::emulator
