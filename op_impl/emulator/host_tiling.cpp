#include "op_impl/emulator/host_tiling.h"

#include <cstring>

#include "op_impl/emulator/core.h"

namespace mco::emulator {
namespace {

thread_local HostTiling* current = nullptr;

// CANN pads a struct to a multiple of this.
constexpr int64_t kPadding = 8;

}  // namespace

HostTiling::HostTiling(uint64_t key, std::vector<Tensor> tensors) : key_(key), tensors_(std::move(tensors)) {}

HostTiling::~HostTiling() { current = nullptr; }

void HostTiling::Serve() { current = this; }

bool HostTiling::KeyIs(uint64_t key) {
  current->named_keys_.insert(key);
  return key == current->key_;
}

void HostTiling::Read(void* to, int64_t bytes, const void* address, Site site) {
  if (current) {
    const std::vector<Tensor>& tensors = current->tensors_;
    const auto given =
        std::find_if(tensors.begin(), tensors.end(), [&](const Tensor& one) { return one.data == address; });
    if (given == tensors.end()) {
      Fail(site, Rule::kBounds,
           "GET_TILING_DATA needs an argument that was given as a ctypes struct or as bytes");
    }
    if (given->bytes < bytes || given->bytes >= bytes + kPadding) {
      Fail(site, Rule::kBounds, "the kernel's tiling struct has ", bytes, " bytes, but ", given->name,
           " has ", given->bytes);
    }
  }
  std::memcpy(to, address, bytes);
  NoteChore(Chore::kTiling, site, bytes);
}

void HostTiling::RequireKnownKey(Site site) const {
  if (named_keys_.empty() || named_keys_.count(key_)) return;
  std::string named;
  for (const uint64_t key : named_keys_) named += Join(named.empty() ? "" : ", ", key);
  Fail(site, Rule::kRange, "tiling_key is ", key_, ", but TILING_KEY_IS asks only for ", named);
}

}  // namespace mco::emulator
