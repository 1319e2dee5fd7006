#include "op_impl/emulator/global_memory.h"

namespace mco::emulator {
namespace {

// The first range that ends after `byte`.
template <class Ranges>
auto FirstAfter(Ranges& ranges, int64_t byte) {
  const auto next = ranges.upper_bound(byte);
  return next != ranges.begin() && std::prev(next)->second.end > byte ? std::prev(next) : next;
}

}  // namespace

GlobalMemory::GlobalMemory(std::vector<Tensor> tensors)
    : tensors_(std::move(tensors)), writes_(tensors_.size()), reads_(tensors_.size()) {}

uint8_t* GlobalMemory::data(uint64_t address) const {
  auto* base = static_cast<uint8_t*>(tensors_[TensorAt(address)].data);
  return base ? base + OffsetAt(address) : nullptr;
}

void GlobalMemory::Check(const GlobalOperand& operand, const Instruction& instruction, const Visitor& visitor,
                         const Ordering& ordering) {
  const Site site = instruction.site;
  const char* verb = operand.access == kWrite ? " writes" : " reads";
  const size_t index = TensorAt(operand.start.byte);
  if (index >= tensors_.size()) Fail(site, Rule::kBounds, instruction.name, verb, " outside every tensor");

  const Tensor& tensor = tensors_[index];
  const int64_t first = OffsetAt(operand.start.byte);
  const int64_t last = first + (operand.rows - 1) * operand.pitch + operand.row_bytes;
  if (first < 0 || last > tensor.bytes) {
    Fail(site, Rule::kBounds, instruction.name, verb, " bytes ", first, "..", last, " of ", tensor.name,
         ", which has ", tensor.bytes);
  }
  if (tensor.role == Tensor::kInput) {
    if (operand.access == kWrite)
      Fail(site, Rule::kInputWritten, instruction.name, " writes input ", tensor.name);
    return;
  }

  Writes& writes = writes_[index];
  const bool unbroken = operand.pitch == operand.row_bytes;
  for (int64_t row = 0; row < (unbroken ? 1 : operand.rows); ++row) {
    const int64_t begin = first + row * operand.pitch, end = unbroken ? last : begin + operand.row_bytes;
    int64_t written = 0;
    for (auto at = FirstAfter(writes, begin); at != writes.end() && at->first < end; ++at) {
      const Write& earlier = at->second;
      written += std::min(end, earlier.end) - std::max(begin, at->first);
      if (earlier.visitor.phase < visitor.phase) continue;
      if (earlier.visitor.core != visitor.core) {
        Fail(site, operand.access == kWrite ? Rule::kWriteRace : Rule::kSync, instruction.name, verb,
             " byte ", std::max(begin, at->first), " of ", tensor.name, ", which core ", earlier.visitor.core,
             " writes at ", earlier.site);
      }
      ordering.RequireFinished(earlier.visitor.stamp, instruction, tensor.name);
    }
    if (tensor.role == Tensor::kInPlace)
      CheckInPlace(index, begin, {end, visitor, site}, operand.access, instruction.name);
    if (operand.access == kWrite) {
      Overwrite(writes, begin, {end, visitor, site});
    } else if (written < end - begin && tensor.role != Tensor::kInPlace) {
      Fail(site, Rule::kUninitialised, instruction.name, " reads bytes ", begin, "..", end, " of ",
           tensor.name, " before all are written");
    }
  }
}

// Cores run one after another, so a write that races with a read comes after it as often as before.
void GlobalMemory::CheckInPlace(size_t index, int64_t begin, const Write& access, Access kind,
                                const char* name) {
  auto& [recent, by_others] = reads_[index];
  if (kind == kRead) return recent.push_back({begin, access});
  const Visitor& writer = access.visitor;
  const auto is_own = [&](const Visitor& reader) {
    return reader.core == writer.core && reader.phase == writer.phase;
  };
  for (; !recent.empty() && !is_own(recent.front().second.visitor); recent.pop_front()) {
    Overwrite(by_others, recent.front().first, recent.front().second);
  }
  for (auto at = FirstAfter(by_others, begin); at != by_others.end() && at->first < access.end; ++at) {
    const Write& read = at->second;
    if (read.visitor.phase < writer.phase) continue;
    Fail(access.site, Rule::kSync, name, " writes byte ", std::max(begin, at->first), " of ",
         tensors_[index].name, ", which core ", read.visitor.core, " reads at ", read.site);
  }
}

void GlobalMemory::Overwrite(Writes& writes, int64_t begin, const Write& write) {
  auto at = FirstAfter(writes, begin);
  while (at != writes.end() && at->first < write.end) {
    if (at->second.end > write.end) writes.emplace(write.end, at->second);
    if (at->first < begin) {
      (at++)->second.end = begin;
    } else {
      at = writes.erase(at);
    }
  }
  writes.emplace_hint(at, begin, write);
}

std::string GlobalMemory::FindUnwritten() const {
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].role != Tensor::kOutput) continue;
    int64_t covered = 0;
    auto at = writes_[i].begin();
    for (; at != writes_[i].end() && at->first == covered; ++at) covered = at->second.end;
    if (covered < tensors_[i].bytes) {
      return Join("nothing writes bytes ", covered, "..",
                  at == writes_[i].end() ? tensors_[i].bytes : at->first, " of ", tensors_[i].name);
    }
  }
  return "";
}

}  // namespace mco::emulator
