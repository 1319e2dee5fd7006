#include "op_impl/emulator/timing/scheduler.h"

#include <cmath>
#include <queue>
#include <tuple>

#include "op_impl/emulator/timing/data_cache.h"

namespace mco::timing {
namespace {

using namespace emulator;

class Scheduler {
 public:
  Scheduler(const Trace& trace, const Model& model, MemorySystem& memory)
      : trace_(trace), model_(model), memory_(memory), cores_(trace.cores.size()) {
    result_.busy.resize(cores_.size());
    for (size_t core = 0; core < cores_.size(); ++core) {
      result_.spans.emplace_back(trace.cores[core].events.size());
      cores_[core].pipes[kScalar].free_at = model.launch + model.launch_per_core * core;
    }
  }

  Schedule Run() {
    for (uint32_t core = 0; core < cores_.size(); ++core) Advance(core);
    std::vector<Flow> ended;
    for (double now = 0;;) {
      const double next_end = memory_.NextEnd();
      if (starts_.empty() && std::isinf(next_end)) break;
      const double step = starts_.empty() ? next_end : std::min(next_end, std::get<0>(starts_.top()) - now);
      ended.clear();
      memory_.Advance(step, ended);
      now = step == next_end ? now + step : std::get<0>(starts_.top());
      for (const Flow& flow : ended) EndFlow(flow, now);
      for (; !starts_.empty() && std::get<0>(starts_.top()) <= now; starts_.pop()) {
        const auto [time, core, index] = starts_.top();
        const CoreTrace& own = trace_.cores[core];
        const Event& event = own.events[index];
        memory_.Start(core, event, own.transfers.data() + event.first_transfer,
                      event.pipe == kCube ? own.stagings[cores_[core].pipes[kCube].timed] : Staging());
      }
    }
    for (const CoreState& core : cores_) {
      for (const PipeState& pipe : core.pipes)
        result_.cycles = std::max({result_.cycles, pipe.free_at, pipe.ended_at});
    }
    return std::move(result_);
  }

 private:
  struct PipeState {
    std::vector<uint32_t> issued;  // events
    uint32_t timed = 0;            // how many of them have an end
    bool flowing = false;
    double free_at = 0;   // for the next instruction, which need not wait out a copy's latency
    double ended_at = 0;  // of the last instruction
  };

  struct CoreState {
    uint32_t next = 0;  // event to issue
    DataCache data_cache;
    uint32_t awaited = 0;  // vector instructions that the scalar unit has waited for
    bool at_barrier = false;
    std::array<PipeState, kPipeCount> pipes;
  };

  // Raises `time` to the end of all that an event waits for. False while some end is unknown.
  bool Ready(uint32_t core, const Event& event, double& time) const {
    for (int pipe = kVector; pipe < kPipeCount; ++pipe) {
      const PipeState& other = cores_[core].pipes[pipe];
      if (event.after[pipe] > other.timed) return false;
      if (event.after[pipe] > 0)
        time = std::max(time, result_.spans[core][other.issued[event.after[pipe] - 1]].end);
    }
    return true;
  }

  void Occupy(uint32_t core, Pipe pipe, Span span, double free_at) {
    PipeState& state = cores_[core].pipes[pipe];
    result_.busy[core][pipe] += span.end - std::max(span.start, state.ended_at);
    state.ended_at = span.end;
    state.free_at = free_at;
  }

  // A scalar access to global memory waits for its line, unless the core's data cache holds it.
  double ScalarCycles(uint32_t core, const Event& event) {
    double cycles = event.count * model_.scalar_access;
    if (event.transfer_count > 0) {
      const uint64_t address = trace_.cores[core].transfers[event.first_transfer].start.byte;
      if (!cores_[core].data_cache.Touch(address)) cycles += model_.scalar_miss;
    }
    return cycles;
  }

  // All cores want the same code and tiling at the same time, and memory serves one address to one at a time.
  // The tiling then comes through the data cache, line by line.
  double FetchCycles(const Overhead& overhead) const {
    const double each =
        overhead.fetches * model_.first_fetch + (overhead.tiling_reads ? model_.tiling_read : 0);
    return each * cores_.size() + overhead.tiling_reads * model_.scalar_miss;
  }

  bool StepScalar(uint32_t core) {
    CoreState& state = cores_[core];
    if (state.at_barrier || state.next == trace_.cores[core].events.size()) return false;
    const Event& event = trace_.cores[core].events[state.next];
    const double queueing = event.before.queue_calls * model_.queue_call;
    double start = state.pipes[kScalar].free_at + FetchCycles(event.before) + queueing;
    if (event.pipe == kScalar && !Ready(core, event, start)) return false;
    if (event.pipe == kScalar && event.after[kVector] > state.awaited) {
      state.awaited = event.after[kVector];
      start += model_.scalar_wait;
    }
    result_.busy[core][kScalar] += queueing;
    if (core == 0) result_.fetching += FetchCycles(event.before);

    const double end = start + (event.pipe == kScalar ? ScalarCycles(core, event) : model_.issue);
    Occupy(core, kScalar, {start, end}, end);
    result_.spans[core][state.next] = {event.pipe == kScalar ? start : end, end};
    if (event.pipe != kScalar) state.pipes[event.pipe].issued.push_back(state.next);
    ++state.next;
    if (event.name == kSyncAllName) ArriveAtBarrier(core, end);
    return true;
  }

  // The last core to arrive tells the others through memory.
  void ArriveAtBarrier(uint32_t core, double time) {
    cores_[core].at_barrier = true;
    barrier_time_ = std::max(barrier_time_, time + model_.write_latency + model_.read_latency);
    if (++arrived_ < cores_.size()) return;
    arrived_ = 0;
    for (uint32_t other = 0; other < cores_.size(); ++other) {
      cores_[other].at_barrier = false;
      cores_[other].pipes[kScalar].free_at = result_.spans[other][cores_[other].next - 1].end = barrier_time_;
    }
    for (uint32_t other = 0; other < cores_.size(); ++other) Advance(other);
  }

  bool StepPipe(uint32_t core, Pipe pipe) {
    PipeState& state = cores_[core].pipes[pipe];
    if (state.flowing || state.timed == state.issued.size()) return false;
    const uint32_t index = state.issued[state.timed];
    const Event& event = trace_.cores[core].events[index];
    Span& span = result_.spans[core][index];
    double start = std::max(span.start, state.free_at);
    if (!Ready(core, event, start)) return false;
    span.start = start;
    if (pipe == kVector) {
      span.end = start + model_.vector_start + event.cycles;
      Occupy(core, pipe, span, span.end);
      ++state.timed;
    } else {
      state.flowing = true;
      starts_.push({start, core, index});
    }
    return true;
  }

  void EndFlow(const Flow& flow, double now) {
    PipeState& state = cores_[flow.core].pipes[flow.pipe];
    Span& span = result_.spans[flow.core][state.issued[state.timed++]];
    span.end = now + (flow.pipe == kMte2 ? model_.read_latency : model_.write_latency);
    Occupy(flow.core, flow.pipe, span, now);
    state.flowing = false;
    Advance(flow.core);
  }

  // Times all that can be timed without knowing when the flows in progress end.
  void Advance(uint32_t core) {
    for (bool moved = true; moved;) {
      moved = false;
      while (StepScalar(core)) moved = true;
      for (int pipe = kVector; pipe < kPipeCount; ++pipe) {
        while (StepPipe(core, static_cast<Pipe>(pipe))) moved = true;
      }
    }
  }

  using Start = std::tuple<double, uint32_t, uint32_t>;  // time, core, event

  const Trace& trace_;
  const Model& model_;
  MemorySystem& memory_;
  std::vector<CoreState> cores_;
  std::priority_queue<Start, std::vector<Start>, std::greater<>> starts_;
  size_t arrived_ = 0;
  double barrier_time_ = 0;
  Schedule result_;
};

}  // namespace

Schedule MakeSchedule(const Trace& trace, const Model& model, MemorySystem& memory) {
  return Scheduler(trace, model, memory).Run();
}

}  // namespace mco::timing
