// LocalTensor and GlobalTensor.
#pragma once

#include "ascendc/dtypes.h"
#include "ascendc/language.h"

namespace AscendC {

enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };

template <class T>
class LocalTensor {
 public:
  LocalTensor() = default;
  explicit LocalTensor(emu::LocalAddress address) : address_(address) {}

  LocalTensor operator[](uint32_t offset) const {
    return LocalTensor({address_.byte + int64_t{offset} * kSize, address_.buffer, address_.loan});
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(address_);
  }

  // 0 in a trace.
  T GetValue(uint32_t index, emu::Site site = emu::Here()) const {
    T value{};
    if (const uint8_t* at = Touch("GetValue", emu::kRead, index, site)) std::memcpy(&value, at, kSize);
    return value;
  }

  void SetValue(uint32_t index, T value, emu::Site site = emu::Here()) const {
    if (uint8_t* at = Touch("SetValue", emu::kWrite, index, site)) {
      std::memcpy(at, &value, kSize);
      std::memset(emu::Core::Current().ub().undefined((*this)[index].address_.byte), 0, kSize);
    }
  }

  // The emulator's own, not Ascend C.
  emu::LocalAddress emulated() const { return address_; }

 private:
  static constexpr int64_t kSize = sizeof(T);

  uint8_t* Touch(const char* name, emu::Access access, uint32_t index, emu::Site site) const {
    emu::Core& core = emu::Core::Current();
    emu::LocalOperand element{access, (*this)[index].address_, kSize};
    element.alignment = kSize;
    return core.Issue({name, site, emu::kScalar, 0, {element}}) ? core.ub().data(element.start.byte)
                                                                : nullptr;
  }

  emu::LocalAddress address_;
};

// There is no SetValue: scalar stores go through per-core caches that clobber their neighbours.
template <class T>
class GlobalTensor {
 public:
  // Accesses are checked against the real tensor, so the length adds nothing.
  void SetGlobalBuffer(T* buffer, uint64_t /*length*/ = 0) {
    address_.byte = reinterpret_cast<uint64_t>(buffer);
  }

  void SetL2CacheHint(CacheMode mode) { address_.bypass_l2 = mode == CacheMode::CACHE_MODE_DISABLE; }

  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor moved = *this;
    moved.address_.byte += offset * sizeof(T);
    return moved;
  }

  // 0 in a trace that was not given this tensor's data.
  T GetValue(uint64_t offset, emu::Site site = emu::Here()) const {
    emu::Core& core = emu::Core::Current();
    const emu::GlobalAddress element = (*this)[offset].address_;
    core.Issue({"GetValue", site, emu::kScalar, 0, {}, {{emu::kRead, element, sizeof(T)}}});
    T value{};
    if (const uint8_t* at = core.grid().memory().data(element.byte)) std::memcpy(&value, at, sizeof(T));
    return value;
  }

  // The emulator's own, not Ascend C.
  emu::GlobalAddress emulated() const { return address_; }

 private:
  emu::GlobalAddress address_;
};

}  // namespace AscendC
