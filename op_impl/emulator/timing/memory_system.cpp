#include "op_impl/emulator/timing/memory_system.h"

#include <cmath>

namespace mco::timing {
namespace {

using emulator::GlobalOperand;

constexpr int64_t kBurstBytes = 512;

// A row that straddles more 512-byte bursts than its length needs pays for the extra one.
double ChargedBytes(const GlobalOperand& transfer) {
  int64_t bytes = transfer.rows * transfer.row_bytes;
  for (int64_t row = 0; row < transfer.rows; ++row) {
    const int64_t skew = (transfer.start.byte + row * transfer.pitch) % kBurstBytes;
    if (skew + (transfer.row_bytes - 1) % kBurstBytes >= kBurstBytes) bytes += kBurstBytes;
  }
  return static_cast<double>(bytes);
}

// Rows that begin or end inside a 32-byte block.
int64_t RaggedRows(const GlobalOperand& transfer) {
  int64_t rows = 0;
  for (int64_t row = 0; row < transfer.rows; ++row)
    rows += ((transfer.start.byte + row * transfer.pitch) | transfer.row_bytes) % emulator::kBlockBytes != 0;
  return rows;
}

}  // namespace

void MemorySystem::Start(uint32_t core, const emulator::Event& event, const GlobalOperand* transfers,
                         const emulator::Staging& staging) {
  double bytes = 0, writing = 0;
  double reading = staging.rows * model_.cube_row + staging.waits * model_.read_latency + staging.move_cycles;
  PerChannel load{};
  for (uint32_t i = 0; i < event.transfer_count; ++i) {
    const L2Cache::Outcome outcome = cache_.Touch(transfers[i]);
    const double charged = ChargedBytes(transfers[i]), hits = outcome.hits * charged;
    load[kMemory] += outcome.written_back;
    bytes += charged;
    load[kL2] += charged;
    if (transfers[i].access == emulator::kWrite) {
      writing += charged / model_.core_write_rate + RaggedRows(transfers[i]) * model_.ragged_write;
      load[kMixed] += charged;
      if (transfers[i].start.bypass_l2) load[kMemory] += charged;
    } else {
      reading += hits / model_.core_l2_rate + (charged - hits) / model_.core_memory_rate;
      load[kMixed] += charged - hits;
      load[kMemory] += charged - hits;
    }
  }
  bytes = std::max(bytes, 1.0);
  for (int channel = 0; channel < kChannelCount; ++channel) {
    carried_[channel] += load[channel];
    load[channel] /= bytes;
  }
  const double cycles = std::max({reading, writing, static_cast<double>(event.cycles), model_.shortest_copy});
  flows_.push_back({core, event.pipe, bytes, bytes / cycles, load});
}

// Raises all rates together. A flow stops rising at its own limit, or when a channel that it uses is full.
void MemorySystem::Share() {
  rising_.clear();
  for (Flow& flow : flows_) {
    const auto same_cube = [&](const Flow& other) {
      return other.pipe == flow.pipe && other.core == (flow.core ^ 1);
    };
    const bool shared = flow.pipe == emulator::kCube && std::any_of(flows_.begin(), flows_.end(), same_cube);
    flow.limit = flow.top_rate / (shared ? 2 : 1);
    rising_.push_back(&flow);
  }
  PerChannel spare = capacity();
  while (!rising_.empty()) {
    PerChannel demand{};
    for (const Flow* flow : rising_) {
      for (int channel = 0; channel < kChannelCount; ++channel) demand[channel] += flow->load[channel];
    }
    double level = INFINITY;
    int full = 0;
    for (int channel = 0; channel < kChannelCount; ++channel) {
      if (demand[channel] > 0 && spare[channel] / demand[channel] < level) {
        level = spare[channel] / demand[channel];
        full = channel;
      }
    }
    const bool any_limited =
        std::any_of(rising_.begin(), rising_.end(), [&](const Flow* flow) { return flow->limit <= level; });
    const auto settles = [&](Flow* flow) {
      if (any_limited ? flow->limit > level : flow->load[full] == 0) return false;
      flow->rate = std::min(level, flow->limit);
      for (int channel = 0; channel < kChannelCount; ++channel)
        spare[channel] -= flow->rate * flow->load[channel];
      return true;
    };
    rising_.erase(std::remove_if(rising_.begin(), rising_.end(), settles), rising_.end());
  }
}

double MemorySystem::NextEnd() {
  Share();
  double soonest = INFINITY;
  for (const Flow& flow : flows_) soonest = std::min(soonest, flow.left / flow.rate);
  return soonest;
}

void MemorySystem::Advance(double cycles, std::vector<Flow>& ended) {
  constexpr double kRoundingCycles = 1e-6;
  const auto ends = [&](Flow& flow) {
    flow.left -= flow.rate * cycles;
    if (flow.left > flow.rate * kRoundingCycles) return false;
    ended.push_back(flow);
    return true;
  };
  size_t kept = 0;
  for (Flow& flow : flows_) {
    if (!ends(flow)) flows_[kept++] = flow;
  }
  flows_.resize(kept);
}

}  // namespace mco::timing
