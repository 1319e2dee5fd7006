#include "op_impl/emulator/core.h"

#include "op_impl/emulator/turns.h"

namespace mco::emulator {

Grid::Grid(const char* name, uint32_t cores, int64_t ub_bytes, std::vector<Tensor> tensors, Trace* trace)
    : name_(name), cores_(cores), ub_bytes_(ub_bytes), memory_(std::move(tensors)), trace_(trace) {}

void Grid::Run(std::function<void()> kernel, Site site) {
  kernel_ = std::move(kernel);
  if (trace_) trace_->cores.resize(cores_);
  std::exception_ptr fault;
  try {
    for (uint32_t index = 0; index < cores_ && !turns_; ++index) RunCore(index);
  } catch (...) {
    if (!turns_) throw;
    fault = std::current_exception();
  }
  if (turns_) turns_->Finish(fault);
  const std::string unwritten = memory_.FindUnwritten();
  if (unwritten.empty()) return;
  const Fault unfinished(name_, "all cores", site, Rule::kUnwritten, unwritten);
  if (!Waives(Rule::kUnwritten)) throw unfinished;
  Warn(unfinished);
}

void Grid::RunCore(uint32_t index) {
  Core core(*this, index);
  kernel_();
  ++ended_;
  if (waiting_ > 0)
    Fail(barrier_, Rule::kSync, "this core ends while others wait at SyncAll, which would hang");
  core.ub().RequireNoLeaks();
  core.ordering().RequireNoFlagsLeft();
  if (trace_) trace_->ub_bytes = std::max(trace_->ub_bytes, core.ub().peak_bytes());
}

void Grid::Meet(uint32_t index, Site site) {
  if (ended_ > 0) Fail(site, Rule::kSync, "core 0 has ended without this SyncAll, which would hang");
  barrier_ = site;
  waiting_ = (waiting_ + 1) % cores_;
  if (!turns_) turns_ = std::make_shared<Turns>(cores_, [this](uint32_t core) { RunCore(core); });
  turns_->Yield(index);
}

Core::Core(Grid& grid, uint32_t index) : grid_(grid), index_(index), ub_(grid.ub_bytes_) { current_ = this; }

Core::~Core() { current_ = nullptr; }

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

void Core::SyncAll(Site site) {
  ordering_.BarrierAll();
  Issue({kSyncAllName, site, kScalar, 0, {}});
  grid_.Meet(index_, site);
  ++phase_;
}

}  // namespace mco::emulator
