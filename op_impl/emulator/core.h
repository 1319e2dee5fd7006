// The emulated chip: a grid of cores that run one kernel, one after another.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <tuple>

#include "op_impl/emulator/global_memory.h"
#include "op_impl/emulator/trace.h"
#include "op_impl/emulator/unified_buffer.h"

namespace mco::emulator {

constexpr int kComparisonBytes = 16;

enum class DType;
enum class AtomicOperation { kAdd, kMax, kMin };

class Turns;

class Grid {
 public:
  // With a trace, instructions are checked and recorded, and carried out only if it says so.
  Grid(const char* name, uint32_t cores, int64_t ub_bytes, std::vector<Tensor> tensors,
       Trace* trace = nullptr);

  // Runs `kernel` on every core. Throws a Fault.
  void Run(std::function<void()> kernel, Site site = Here());

  const char* name() const { return name_; }
  uint32_t cores() const { return cores_; }
  GlobalMemory& memory() { return memory_; }

  bool Waives(Rule rule) const { return waived_.count(rule) > 0; }
  bool IsNewAlarm(Site site, Rule rule) { return alarms_.emplace(site.file, site.line, rule).second; }

 private:
  friend class Core;

  void RunCore(uint32_t index);
  void Meet(uint32_t index, Site site);

  const char* name_;
  uint32_t cores_;
  int64_t ub_bytes_;
  GlobalMemory memory_;
  Trace* trace_;
  std::function<void()> kernel_;
  std::set<Rule> waived_ = WaivedRules();
  std::set<std::tuple<const char*, int, Rule>> alarms_;
  std::shared_ptr<Turns> turns_;  // from the first SyncAll on
  uint32_t waiting_ = 0;          // cores, at a SyncAll
  uint32_t ended_ = 0;
  Site barrier_ = {};
};

class Core {
 public:
  // State that instructions leave behind for later ones.
  struct Registers {
    static constexpr std::array<uint64_t, 2> kAllLanes{UINT64_MAX, UINT64_MAX};

    void ResetMask() {
      mask_is_count = false;
      mask = kAllLanes;
    }

    bool pipe_exists = false;
    int pipes = 0;  // counts the times that a TPipe starts afresh
    // The vendor's pages disagree on how a core starts, so assume the mode that hides overflow.
    bool saturate = true;
    // These are empty until the kernel sets them.
    std::optional<bool> mask_is_count;
    std::optional<float> deq_scale;
    std::optional<uint64_t> padding;
    std::optional<uint64_t> sum;
    std::optional<uint64_t> extreme;  // its bits, with its index in the high half
    std::optional<AtomicOperation> atomic;
    std::optional<DType> atomic_dtype;
    std::array<uint16_t, 4> merged{};  // records, from each list of the last MrgSort
    std::array<uint64_t, 2> mask = kAllLanes;
    std::array<uint8_t, kComparisonBytes> comparison{};
    std::array<uint8_t, kComparisonBytes> comparison_flags{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    std::map<int, int> queue_buffers;  // by producing pipe
  };

  Core(Grid& grid, uint32_t index);
  ~Core();
  Core(const Core&) = delete;

  static Core& Current() { return *current_; }

  // Checks an instruction against every rule of memory and order. True if the caller is to carry it out.
  bool Issue(const Instruction& instruction);

  // Returns once every core has come this far.
  void SyncAll(Site site);

  uint32_t index() const { return index_; }
  Grid& grid() const { return grid_; }
  UnifiedBuffer& ub() { return ub_; }
  Ordering& ordering() { return ordering_; }
  Registers& registers() { return registers_; }
  bool recording() const { return grid_.trace_ != nullptr; }
  bool tracing() const { return recording() && !grid_.trace_->computes; }  // then UB holds no data
  CoreTrace& trace() { return grid_.trace_->cores[index_]; }

 private:
  static inline thread_local Core* current_ = nullptr;

  Grid& grid_;
  uint32_t index_;
  uint32_t phase_ = 0;
  UnifiedBuffer ub_;
  Ordering ordering_;
  Registers registers_;
};

}  // namespace mco::emulator
