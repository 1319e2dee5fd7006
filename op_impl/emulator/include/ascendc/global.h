// Global memory that cores share: atomic copies, the scalar unit's cache, and clearing.
#pragma once

#include "ascendc/sync.h"
#include "ascendc/tensor.h"

namespace mco::emulator {

void SetAtomicDType(DType dtype, Site site);
void FillGlobal(const char* name, GlobalAddress dst, DType dtype, const void* value, int64_t count,
                Site site);

}  // namespace mco::emulator

// Until SetAtomicNone, a copy from UB combines its elements with those that are there.
#define MCO_ATOMIC(Name)                                                     \
  template <class T>                                                         \
  void SetAtomic##Name(emu::Site site = emu::Here()) {                       \
    SetAtomicType<T>(site);                                                  \
    emu::Core::Current().registers().atomic = emu::AtomicOperation::k##Name; \
  }

namespace AscendC {

template <class T>
void SetAtomicType(emu::Site site = emu::Here()) {
  emu::SetAtomicDType(emu::kDTypeOf<T>, site);
}

MCO_ATOMIC(Add)
MCO_ATOMIC(Max)
MCO_ATOMIC(Min)

inline void SetAtomicNone() { emu::Core::Current().registers().atomic.reset(); }
inline void DisableDmaAtomic() { SetAtomicNone(); }

enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

template <class T, CacheLine kLines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor) {
  emu::Core& core = emu::Core::Current();
  core.grid().memory().Flush(core.index(), kLines == CacheLine::SINGLE_CACHE_LINE
                                               ? std::optional(tensor.emulated().byte)
                                               : std::nullopt);
}

// Hints, which change no result.
template <class T>
void DataCachePreload(const GlobalTensor<uint64_t>&, T) {}
inline void ICachePreLoad(int64_t) {}

template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, T value, emu::Site site = emu::Here()) {
  emu::FillGlobal("InitGlobalMemory", dst.emulated(), emu::kDTypeOf<T>, &value, count, site);
}

template <class T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, T value, emu::Site site = emu::Here()) {
  emu::FillGlobal("Fill", dst.emulated(), emu::kDTypeOf<T>, &value, count, site);
}

template <class T>
void InitOutput(const GlobalTensor<T>& dst, uint32_t count, T value = 0, emu::Site site = emu::Here()) {
  emu::FillGlobal("InitOutput", dst.emulated(), emu::kDTypeOf<T>, &value, count, site);
}

// The barrier in software, which counts in a block of `flags` for each core.
template <bool kVectorCoresOnly = true>
void SyncAll(const GlobalTensor<int32_t>& flags, const LocalTensor<int32_t>& scratch, int32_t cores = 0,
             emu::Site site = emu::Here()) {
  if (cores != 0 && cores != GetBlockNum())
    emu::Fail(site, emu::Rule::kSync, "a SyncAll of only some cores is not emulated");
  emu::Core& core = emu::Core::Current();
  const int64_t bytes = GetBlockNum() * emu::kBlockBytes;
  core.SyncAll(site);
  core.Issue({"SyncAll",
              site,
              emu::kMte2,
              0,
              {{emu::kWrite, scratch.emulated(), bytes}},
              {{emu::kRead, flags.emulated(), bytes}}});
  PipeBarrier<PIPE_ALL>();
}

}  // namespace AscendC

#undef MCO_ATOMIC
