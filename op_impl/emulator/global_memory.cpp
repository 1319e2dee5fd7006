#include "op_impl/emulator/global_memory.h"

namespace mco::emulator {
namespace {

constexpr int64_t kLineBytes = 64;

const char* VerbOf(Access access) { return access == kWrite ? " writes" : " reads"; }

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

uint64_t GlobalMemory::AddressFor(const void* pointer) const {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  for (size_t i = 0; i < tensors_.size() && address >> kSpaceBits == 0; ++i) {
    const Tensor& tensor = tensors_[i];
    const int64_t offset = address - reinterpret_cast<uint64_t>(tensor.data);
    if (tensor.guard_bytes && std::max(-offset, offset - tensor.bytes) < tensor.guard_bytes)
      return AddressOf(i) + offset;
  }
  return address;
}

void* GlobalMemory::PointerTo(uint64_t address) const {
  const bool is_real = TensorAt(address) < tensors_.size() && tensors_[TensorAt(address)].guard_bytes;
  return is_real ? data(address) : reinterpret_cast<void*>(address);
}

void GlobalMemory::CheckPlace(const GlobalOperand& operand, const Instruction& instruction) const {
  const Site site = instruction.site;
  const char *name = instruction.name, *verb = VerbOf(operand.access);
  const size_t index = TensorAt(operand.start.byte);
  if (index >= tensors_.size()) Fail(site, Rule::kBounds, name, verb, " outside every tensor");

  const Tensor& tensor = tensors_[index];
  const int viewed = operand.start.float_bytes;
  if (viewed && tensor.float_bytes && viewed != tensor.float_bytes) {
    Alarm(site, Rule::kArrayDType, name, verb, " ", tensor.name, " as ", 8 * viewed,
          "-bit floats, but the array holds ", 8 * tensor.float_bytes, "-bit ones");
  }
  const int64_t first = OffsetAt(operand.start.byte);
  const int64_t last = first + (operand.rows - 1) * operand.pitch + operand.row_bytes;
  if (first < 0 || last > tensor.bytes) {
    const std::string what =
        Join(name, verb, " bytes ", first, "..", last, " of ", tensor.name, ", which has ", tensor.bytes);
    const bool is_copy_of_blocks = instruction.pipe != kCube && operand.row_bytes % kBlockBytes == 0;
    if (first < 0 || last >= tensor.bytes + kBlockBytes || !is_copy_of_blocks)
      Fail(site, Rule::kBounds, what);
    Alarm(site, Rule::kTail, what, "; copy the tail with DataCopyPad, or set MS_CUSTOM_OPS_WAIVE=tail");
  }
  if (tensor.role == Tensor::kInput && operand.access == kWrite)
    Fail(site, Rule::kInputWritten, name, " writes input ", tensor.name);
}

void GlobalMemory::Check(const GlobalOperand& operand, const Instruction& instruction, const Visitor& visitor,
                         const Ordering& ordering) {
  CheckPlace(operand, instruction);
  const size_t index = TensorAt(operand.start.byte);
  const Tensor& tensor = tensors_[index];
  if (tensor.role == Tensor::kInput) return;

  const Site site = instruction.site;
  const bool unbroken = operand.pitch == operand.row_bytes;
  // Each core has to clear all of a SyncAll's workspace.
  const Sharing sharing = operand.sharing == Sharing::kZeros && tensor.role != Tensor::kWorkspace
                              ? Sharing::kNone
                              : operand.sharing;
  Writes& writes = writes_[index];
  for (int64_t row = 0; row < (unbroken ? 1 : operand.rows); ++row) {
    const int64_t begin = OffsetAt(operand.start.byte) + row * operand.pitch;
    const int64_t end = std::min(tensor.bytes, begin + operand.row_bytes * (unbroken ? operand.rows : 1));
    if (begin >= end) break;
    Write access{end, visitor, site, sharing};
    int64_t written = 0;
    for (auto at = FirstAfter(writes, begin); at != writes.end() && at->first < end; ++at) {
      const Write& earlier = at->second;
      written += std::min(end, earlier.end) - std::max(begin, at->first);
      if (earlier.visitor.phase < visitor.phase) continue;
      const bool by_others = earlier.visitor.core != visitor.core || earlier.by_several;
      if (sharing != Sharing::kNone && earlier.sharing == sharing && !(by_others && earlier.over_own)) {
        access.by_several |= by_others;
        access.over_own |= earlier.over_own;
      } else if (by_others) {
        Alarm(site, operand.access == kWrite ? Rule::kWriteRace : Rule::kSync, instruction.name,
              VerbOf(operand.access), " byte ", std::max(begin, at->first), " of ", tensor.name, ", which ",
              earlier.by_several ? "another core" : Join("core ", earlier.visitor.core), " writes at ",
              earlier.site);
      } else {
        access.over_own = sharing == Sharing::kAtomic;
        if (earlier.visitor.stamp.pipe != kScalar)
          ordering.RequireFinished(earlier.visitor.stamp, instruction, tensor.name);
      }
    }
    CheckCache(index, begin, access, operand.access, instruction);
    if (tensor.role == Tensor::kInPlace) {
      CheckInPlace(index, begin, access, operand.access, instruction.name);
    } else if (instruction.pipe == kMte2 && written > 0) {
      continue;  // the rest is padding, which MarkUnwritten follows into UB
    } else if (written < end - begin && (operand.access == kRead || sharing == Sharing::kAtomic)) {
      Fail(site, Rule::kUninitialised, instruction.name,
           operand.access == kRead ? " reads" : " accumulates into", " bytes ", begin, "..", end, " of ",
           tensor.name, " before all are written");
    }
    if (operand.access == kWrite) Overwrite(writes, begin, access);
  }
}

// The scalar unit stores to a cache of its core's own, which is written back in whole lines.
void GlobalMemory::CheckCache(size_t index, int64_t begin, const Write& access, Access kind,
                              const Instruction& instruction) {
  const Visitor& visitor = access.visitor;
  const char* tensor = tensors_[index].name;
  const int64_t first = begin / kLineBytes * kLineBytes;
  const auto race = [&](uint32_t core, Site other) {
    Alarm(access.site, Rule::kWriteRace, instruction.name, " writes byte ", begin, " of ", tensor,
          ", and core ", core, " the same 64 bytes at ", other,
          ". SetValue writes a whole line of the cache back; use DataCopyPad");
  };
  for (auto at = lines_.lower_bound(AddressOf(index) + first);
       at != lines_.end() && at->first < AddressOf(index) + access.end; ++at) {
    const auto& [writer, site, dirty] = at->second;
    const bool own = writer.core == visitor.core;
    if (!own && kind == kWrite && writer.phase == visitor.phase) race(writer.core, site);
    if (dirty && (own ? instruction.pipe != kScalar : writer.phase < visitor.phase)) {
      Fail(access.site, Rule::kSync, instruction.name, VerbOf(kind), " ", tensor, " where core ", writer.core,
           "'s SetValue at ", site, " is still in the cache; it needs DataCacheCleanAndInvalid");
    }
  }
  if (kind == kRead || instruction.pipe != kScalar) return;
  for (auto at = FirstAfter(writes_[index], first);
       at != writes_[index].end() && at->first < first + kLineBytes; ++at) {
    const Visitor& other = at->second.visitor;
    if (other.core != visitor.core && other.phase == visitor.phase) race(other.core, at->second.site);
  }
  lines_[AddressOf(index) + first] = {visitor, access.site, true};
}

void GlobalMemory::MarkUnwritten(uint64_t address, int64_t bytes, uint8_t* flags) const {
  const size_t index = TensorAt(address);
  if (tensors_[index].role == Tensor::kInput || tensors_[index].role == Tensor::kInPlace) return;
  const int64_t begin = OffsetAt(address), end = begin + bytes;
  std::fill_n(flags, bytes, 1);
  for (auto at = FirstAfter(writes_[index], begin); at != writes_[index].end() && at->first < end; ++at)
    std::fill(flags + (std::max(begin, at->first) - begin), flags + (std::min(end, at->second.end) - begin),
              0);
}

void GlobalMemory::Flush(uint32_t core, std::optional<uint64_t> address) {
  auto [at, end] = address ? lines_.equal_range(*address / kLineBytes * kLineBytes)
                           : std::pair(lines_.begin(), lines_.end());
  for (; at != end; ++at) at->second.dirty &= at->second.writer.core != core;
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
