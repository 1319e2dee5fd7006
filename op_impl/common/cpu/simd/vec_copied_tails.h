// Tails for instruction sets without masked loads and stores of bytes.
#pragma once

namespace mco {
namespace {

template <class Raw>
MCO_INLINE void ReadBytes(Raw& raw, const void* from, int64_t bytes) {
  std::memcpy(&raw, from, bytes);
}

template <class Raw>
MCO_INLINE void WriteBytes(void* to, Raw raw, int64_t bytes) {
  std::memcpy(to, &raw, bytes);
}

}  // namespace
}  // namespace mco
