// LocalTensor and GlobalTensor.
#pragma once

#include "ascendc/dtypes.h"
#include "ascendc/language.h"

namespace mco::emulator {

// One element, for the scalar unit. A trace reads 0, unless it was given the tensor in global memory.
void ReadScalar(LocalAddress at, void* value, int64_t bytes, Site site);
void ReadScalar(GlobalAddress at, void* value, int64_t bytes, Site site);
void WriteScalar(LocalAddress at, const void* value, int64_t bytes, Site site);
void WriteScalar(GlobalAddress at, const void* value, int64_t bytes, Site site);

template <class...>
constexpr bool kNever = false;

template <class T>
using Same = typename std::enable_if<true, T>::type;  // takes no part in deduction

// What an operator on two tensors gives: an instruction that waits for its destination.
template <class Issue>
struct Pending {
  Issue issue;
};

template <class Issue>
Pending(Issue) -> Pending<Issue>;

// What `tensor(index)` gives, in place of the vendor's reference.
template <class Tensor>
struct ElementOf {
  using T = typename Tensor::PrimType;

  operator T() const { return tensor.GetValue(0, site); }
  void operator=(T value) { tensor.SetValue(0, value, site); }
  void operator=(const ElementOf& other) { *this = T(other); }
  void operator+=(T value) { *this = T(*this) + value; }
  void operator-=(T value) { *this = T(*this) - value; }
  void operator*=(T value) { *this = T(*this) * value; }
  void operator/=(T value) { *this = T(*this) / value; }

  Tensor tensor;
  Site site;
};

// An index that knows its line, since an operator takes no further parameter.
struct Index {
  template <class Integer>
  Index(Integer value, Site site = Here()) : value(value), site(site) {}

  uint64_t value;
  Site site;
};

}  // namespace mco::emulator

namespace AscendC {

enum class CacheMode { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };
enum class TPosition { GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, MAX };
using QuePosition = TPosition;
enum class CacheRwMode { READ = 1, WRITE, RW };

template <class T>
class LocalTensor {
 public:
  using PrimType = T;

  LocalTensor() = default;

  // At a byte of UB that the kernel picks.
  LocalTensor(TPosition, uint32_t address, uint32_t count, emu::Site site = emu::Here())
      : LocalTensor(emu::Core::Current().ub().Place(address, BytesOf(count), site), BytesOf(count)) {}

  template <class Issue>
  void operator=(const emu::Pending<Issue>& pending) {
    pending.issue(*this);
  }

  LocalTensor operator[](uint32_t offset) const {
    return {{address_.byte + BytesOf(offset), address_.buffer, address_.loan}, bytes_ - BytesOf(offset)};
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return {address_, bytes_};
  }

  T GetValue(uint32_t index, emu::Site site = emu::Here()) const {
    T value{};
    emu::ReadScalar((*this)[index].address_, &value, sizeof(T), site);
    return value;
  }

  template <class Value = T>
  void SetValue(uint32_t index, Value value, emu::Site site = emu::Here()) const {
    const T element = static_cast<T>(value);
    emu::WriteScalar((*this)[index].address_, &element, sizeof(T), site);
  }

  emu::ElementOf<LocalTensor> operator()(emu::Index index) const {
    return {(*this)[index.value], index.site};
  }

  uint32_t GetSize() const { return bytes_ * 8 / emu::BitsOf(emu::kDTypeOf<T>); }
  void SetSize(uint32_t count) { bytes_ = BytesOf(count); }
  uint32_t GetLength() const { return bytes_; }
  void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }
  uint64_t GetPhyAddr(uint32_t offset = 0) const { return address_.byte + BytesOf(offset); }

  // The emulator's own, not Ascend C.
  LocalTensor(emu::LocalAddress address, int64_t bytes) : address_(address), bytes_(bytes) {}
  emu::LocalAddress emulated() const { return address_; }

 private:
  static int64_t BytesOf(int64_t count) { return emu::BytesOf(emu::kDTypeOf<T>, count); }

  emu::LocalAddress address_;
  int64_t bytes_ = 0;  // only for GetSize: accesses are checked against the buffer
};

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(T* buffer, uint64_t count = 0) {
    address_.byte = emu::Core::Current().grid().memory().AddressFor(buffer);
    count_ = count;
  }

  template <CacheRwMode = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode mode) {
    address_.bypass_l2 = mode == CacheMode::CACHE_MODE_DISABLE;
  }

  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor moved = *this;
    moved.address_.byte += emu::BytesOf(emu::kDTypeOf<T>, offset);
    moved.count_ -= std::min(offset, count_);
    return moved;
  }

  T GetValue(uint64_t offset, emu::Site site = emu::Here()) const {
    T value{};
    emu::ReadScalar((*this)[offset].address_, &value, sizeof(T), site);
    return value;
  }

  void SetValue(uint64_t offset, T value, emu::Site site = emu::Here()) const {
    emu::WriteScalar((*this)[offset].address_, &value, sizeof(T), site);
  }

  emu::ElementOf<GlobalTensor> operator()(emu::Index index) const {
    return {(*this)[index.value], index.site};
  }

  uint64_t GetSize() const { return count_; }
  T* GetPhyAddr(uint64_t offset = 0) const {
    return static_cast<T*>(emu::Core::Current().grid().memory().PointerTo((*this)[offset].address_.byte));
  }

  // The emulator's own, not Ascend C.
  emu::GlobalAddress emulated() const { return address_; }

 private:
  emu::GlobalAddress address_{0, false, emu::kIsOneOf<T, half, bfloat16_t, float> ? sizeof(T) : 0};
  uint64_t count_ = 0;  // only for GetSize: accesses are checked against the real tensor
};

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF };

// Cuts tensors from UB one after another, for kernels without a TPipe. It does not align them.
template <Hardware kMemory = Hardware::UB>
class LocalMemAllocator {
  static_assert(kMemory == Hardware::UB, "a LocalMemAllocator for the cube's memories is not emulated");

 public:
  template <class T>
  LocalTensor<T> Alloc(uint32_t count, emu::Site site = emu::Here()) {
    const LocalTensor<T> tensor(TPosition::VECCALC, next_, count, site);
    next_ = tensor.GetPhyAddr(count);
    return tensor;
  }

  template <class T, uint32_t kCount>
  LocalTensor<T> Alloc(emu::Site site = emu::Here()) {
    return Alloc<T>(kCount, site);
  }

  template <TPosition, class T>
  LocalTensor<T> Alloc(uint32_t count, emu::Site site = emu::Here()) {
    return Alloc<T>(count, site);
  }

  template <TPosition, class T, uint32_t kCount>
  LocalTensor<T> Alloc(emu::Site site = emu::Here()) {
    return Alloc<T>(kCount, site);
  }

  uint32_t GetCurAddr() const { return next_; }

 private:
  uint32_t next_ = 0;
};

}  // namespace AscendC
