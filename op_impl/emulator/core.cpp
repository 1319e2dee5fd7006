#include "op_impl/emulator/core.h"

namespace mco::emulator {

Grid::Grid(const char* name, uint32_t cores, int64_t ub_bytes, std::vector<Tensor> tensors, Trace* trace)
    : name_(name), cores_(cores), ub_bytes_(ub_bytes), memory_(std::move(tensors)), trace_(trace) {}

void Grid::Run(std::function<void()> kernel, Site site) {
  kernel_ = std::move(kernel);
  if (trace_) trace_->cores.resize(cores_);
  while (started_ < cores_) RunNextCore();
  const std::string unwritten = memory_.FindUnwritten();
  if (!unwritten.empty()) throw Fault(name_, "all cores", site, Rule::kUnwritten, unwritten);
}

void Grid::RunNextCore() {
  Core core(*this, started_++);
  kernel_();
  core.ub().RequireNoLeaks();
  core.ordering().RequireNoFlagsLeft();
  if (trace_) trace_->ub_bytes = std::max(trace_->ub_bytes, core.ub().peak_bytes());
}

Core::Core(Grid& grid, uint32_t index) : grid_(grid), outer_(current_), index_(index), ub_(grid.ub_bytes_) {
  current_ = this;
}

Core::~Core() { current_ = outer_; }

bool Core::Issue(const Instruction& instruction) {
  // A count of zero makes an instruction do nothing.
  for (const LocalOperand& operand : instruction.local) {
    if (operand.rows == 0 || operand.row_bytes == 0) return false;
  }
  const Stamp stamp = ordering_.Begin(instruction);
  for (const LocalOperand& operand : instruction.local) ub_.CheckPlace(operand, instruction);
  for (const GlobalOperand& operand : instruction.global) {
    grid_.memory_.Check(operand, instruction, {index_, phase_, stamp}, ordering_);
  }
  if (recording()) {
    for (const LocalOperand& operand : instruction.local) ub_.WaitAsScalar(operand, stamp, ordering_);
    grid_.trace_->Record(index_, instruction, ordering_.clock(instruction.pipe));
  }
  if (tracing()) return false;
  for (const LocalOperand& operand : instruction.local) ub_.CheckOrder(operand, instruction, ordering_);
  for (const LocalOperand& operand : instruction.local) {
    ub_.NoteAccess(operand, stamp);
    if (operand.access == kRead && instruction.pipe != kVector) ub_.RequireDefined(operand, instruction);
  }
  return true;
}

// The next core runs inside this call, and the one after that inside its own. So every core reaches
// the barrier before any leaves it, without threads; but it works only once in a kernel.
void Core::SyncAll(Site site) {
  if (phase_ > 0) Fail(site, Rule::kSync, "the emulator runs at most one SyncAll in a kernel");
  ordering_.BarrierAll();
  Issue({kSyncAllName, site, kScalar, 0, {}});
  ++grid_.arrived_;
  if (grid_.started_ < grid_.cores_) grid_.RunNextCore();
  if (grid_.arrived_ < grid_.cores_) {
    Fail(site, Rule::kSync, "only ", grid_.arrived_, " of ", grid_.cores_,
         " cores reach SyncAll, which would hang");
  }
  ++phase_;
}

}  // namespace mco::emulator
