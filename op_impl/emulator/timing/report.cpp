#include "op_impl/emulator/timing/report.h"

#include <set>
#include <string_view>

#include "op_impl/emulator/global_memory.h"
#include "op_impl/emulator/timing/scheduler.h"

namespace mco::timing {
namespace {

using namespace emulator;

template <class Write>
void WriteList(std::ostream& json, size_t count, Write write, const char* brackets = "[]") {
  json << brackets[0];
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) json << ',';
    write(i);
  }
  json << brackets[1];
}

int64_t BytesOf(const GlobalOperand* transfers, size_t count, Access access) {
  int64_t bytes = 0;
  for (size_t i = 0; i < count; ++i) {
    if (transfers[i].access == access) bytes += transfers[i].rows * transfers[i].row_bytes;
  }
  return bytes;
}

// What the written rows that have gaps between them lack to a burst of 512 bytes each.
int64_t ScatteredShortfall(const CoreTrace& core) {
  int64_t bytes = 0;
  for (const GlobalOperand& transfer : core.transfers) {
    if (transfer.access == kWrite && transfer.rows > 1 && transfer.pitch > transfer.row_bytes)
      bytes += transfer.rows * std::max<int64_t>(0, 512 - transfer.row_bytes);
  }
  return bytes;
}

std::vector<int64_t> BytesByTensor(const Trace& trace, Access access) {
  std::vector<int64_t> bytes;
  for (const CoreTrace& core : trace.cores) {
    for (const GlobalOperand& transfer : core.transfers) {
      const size_t tensor = GlobalMemory::TensorAt(transfer.start.byte);
      if (bytes.size() <= tensor) bytes.resize(tensor + 1);
      bytes[tensor] += BytesOf(&transfer, 1, access);
    }
  }
  return bytes;
}

std::vector<std::string> GuessedCalls(const Trace& trace) {
  std::set<std::string> names;
  for (const CoreTrace& core : trace.cores) {
    for (const Event& event : core.events) {
      if (event.guessed) names.insert(event.name);
    }
  }
  return {names.begin(), names.end()};
}

// What the scalar unit reads, and so what can steer the kernel: the tensors, and -1 for UB or a register.
std::vector<int64_t> ScalarSources(const Trace& trace) {
  std::set<int64_t> sources;
  for (const CoreTrace& core : trace.cores) {
    for (const Event& event : core.events) {
      const std::string_view name = event.name;
      if (event.pipe == kScalar ? name == "GET_TILING_DATA" || name == "SetValue" || name == kSyncAllName
                                : name != "GatherMask" && name != "MrgSort")
        continue;
      const GlobalOperand* transfer = event.transfer_count ? &core.transfers[event.first_transfer] : nullptr;
      sources.insert(transfer ? static_cast<int64_t>(GlobalMemory::TensorAt(transfer->start.byte)) : -1);
    }
  }
  return {sources.begin(), sources.end()};
}

void WriteCore(std::ostream& json, const CoreTrace& core, const Schedule& schedule, size_t index,
               bool events) {
  json << "{\"results\":" << core.results
       << ",\"read_bytes\":" << BytesOf(core.transfers.data(), core.transfers.size(), kRead)
       << ",\"written_bytes\":" << BytesOf(core.transfers.data(), core.transfers.size(), kWrite)
       << ",\"scattered_shortfall\":" << ScatteredShortfall(core) << ",\"busy\":";
  WriteList(json, kPipeCount, [&](size_t pipe) { json << schedule.busy[index][pipe]; });
  json << ",\"events\":";
  WriteList(json, events ? core.events.size() : 0, [&](size_t i) {
    const Event& event = core.events[i];
    const Span& span = schedule.spans[index][i];
    json << "[\"" << event.name << "\",\"" << event.site << "\"," << int{event.pipe} << ',' << span.start
         << ',' << span.end << ']';
  });
  json << '}';
}

}  // namespace

std::string Report(const Trace& trace, const Model& model, int64_t l2_bytes, uint64_t resident,
                   uint32_t listed_cores) {
  MemorySystem memory(model, L2Cache(l2_bytes, model.l2_share, resident));
  const Schedule schedule = MakeSchedule(trace, model, memory);

  std::ostringstream json;
  json.precision(12);
  json << "{\"cycles\":" << schedule.cycles << ",\"fetching\":" << schedule.fetching
       << ",\"ub_bytes\":" << trace.ub_bytes << ",\"l2_overflows\":" << memory.cache().overflows()
       << ",\"channel_cycles\":";
  WriteList(json, kChannelCount, [&](size_t i) { json << memory.carried()[i] / memory.capacity()[i]; });
  for (const Access access : {kRead, kWrite}) {
    const std::vector<int64_t> bytes = BytesByTensor(trace, access);
    json << (access == kRead ? ",\"read_by_tensor\":" : ",\"written_by_tensor\":");
    WriteList(json, bytes.size(), [&](size_t i) { json << bytes[i]; });
  }
  const std::vector<std::string> guessed = GuessedCalls(trace);
  json << ",\"guessed\":";
  WriteList(json, guessed.size(), [&](size_t i) { json << '"' << guessed[i] << '"'; });
  const std::vector<int64_t> sources = ScalarSources(trace);
  json << ",\"scalar_sources\":";
  WriteList(json, sources.size(), [&](size_t i) { json << sources[i]; });
  json << ",\"plan\":";
  WriteList(
      json, trace.plan.size(),
      [&](size_t i) { json << '"' << trace.plan[i].first << "\":" << trace.plan[i].second; }, "{}");
  json << ",\"cores\":";
  WriteList(json, trace.cores.size(),
            [&](size_t i) { WriteCore(json, trace.cores[i], schedule, i, i < listed_cores); });
  json << '}';
  return json.str();
}

}  // namespace mco::timing
