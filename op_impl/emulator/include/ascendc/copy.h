// DataCopy and DataCopyPad.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

// Fields are wider than the vendor's, so that a value that would wrap is seen.
struct DataCopyExtParams {
  int64_t blockCount;
  int64_t blockLen;   // bytes
  int64_t srcStride;  // the gap between blocks: bytes in GM, 32-byte blocks in UB
  int64_t dstStride;
  int64_t rsv;
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  int64_t leftPadding = 0;  // elements
  int64_t rightPadding = 0;
  T paddingValue{};
};

}  // namespace AscendC

namespace mco::emulator {

inline int64_t WholeBlocks(int64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

inline int64_t UnpaddedBytes(int64_t bytes, Site site) {
  if (bytes % kBlockBytes != 0) {
    Fail(site, Rule::kCopyLength, "DataCopy would round ", bytes,
         " bytes down to a multiple of 32; use DataCopyPad");
  }
  RequireRange(site, "the length in blocks", bytes / kBlockBytes, 0, UINT16_MAX);
  return bytes;
}

inline void CheckCopy(const AscendC::DataCopyExtParams& params, int64_t element_bytes, Site site) {
  RequireRange(site, "blockCount", params.blockCount, 0, 4095);
  RequireRange(site, "blockLen", params.blockLen, 0, 2097151);
  RequireRange(site, "srcStride", params.srcStride, 0, UINT32_MAX);
  RequireRange(site, "dstStride", params.dstStride, 0, UINT32_MAX);
  if (params.blockLen % element_bytes != 0) {
    Fail(site, Rule::kCopyLength, "blockLen is ", params.blockLen, " bytes, which is not whole elements");
  }
}

// Each row lands `skip` bytes into its row of UB, the rest of which becomes undefined.
inline bool CopyIn(const char* name, const LocalOperand& to, const GlobalOperand& from, int64_t skip,
                   Site site) {
  Core& core = Core::Current();
  if (!core.Issue({name, site, kMte2, 0, {to}, {from}})) return false;
  const uint8_t* source = core.grid().memory().data(from.start.byte);
  for (int64_t row = 0; row < to.rows; ++row) {
    const int64_t at = to.ByteAt(row, 0);
    std::memcpy(core.ub().data(at + skip), source + row * from.pitch, from.row_bytes);
    std::memset(core.ub().undefined(at), 1, to.row_bytes);
    std::memset(core.ub().undefined(at + skip), 0, from.row_bytes);
  }
  return true;
}

inline void CopyOut(const char* name, const GlobalOperand& to, const LocalOperand& from, Site site) {
  Core& core = Core::Current();
  if (!core.Issue({name, site, kMte3, 0, {from}, {to}})) return;
  uint8_t* target = core.grid().memory().data(to.start.byte);
  for (int64_t row = 0; row < to.rows; ++row) {
    std::memcpy(target + row * to.pitch, core.ub().data(from.ByteAt(row, 0)), to.row_bytes);
  }
}

}  // namespace mco::emulator

namespace AscendC {

template <class T>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, uint32_t count,
              emu::Site site = emu::Here()) {
  const int64_t bytes = emu::UnpaddedBytes(count * sizeof(T), site);
  emu::CopyIn("DataCopy", {emu::kWrite, dst.emulated(), bytes}, {emu::kRead, src.emulated(), bytes}, 0, site);
}

template <class T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count,
              emu::Site site = emu::Here()) {
  const int64_t bytes = emu::UnpaddedBytes(count * sizeof(T), site);
  emu::CopyOut("DataCopy", {emu::kWrite, dst.emulated(), bytes}, {emu::kRead, src.emulated(), bytes}, site);
}

// Within UB, a copy runs on the vector pipe.
template <class T>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count,
              emu::Site site = emu::Here()) {
  emu::UnpaddedBytes(count * sizeof(T), site);
  emu::Strided to(dst), from(src);
  to.hidden = from.hidden = true;
  emu::Map({"DataCopy", site}, emu::Lanes::Counted(count), [](T x) { return x; }, to, from);
}

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& params,
                 const DataCopyPadExtParams<T>& pad, emu::Site site = emu::Here()) {
  constexpr int64_t kSize = sizeof(T);
  emu::CheckCopy(params, kSize, site);
  emu::RequireRange(site, "leftPadding", pad.leftPadding, 0, emu::kBlockBytes / kSize);
  emu::RequireRange(site, "rightPadding", pad.rightPadding, 0, emu::kBlockBytes / kSize);
  if (params.blockLen == 0) return;
  const int64_t left = pad.leftPadding * kSize, right = pad.rightPadding * kSize;
  const int64_t row_bytes = emu::WholeBlocks(left + params.blockLen + right);
  const emu::LocalOperand to{emu::kWrite, dst.emulated(), row_bytes, params.blockCount,
                             row_bytes + params.dstStride * emu::kBlockBytes};
  const emu::GlobalOperand from{emu::kRead, src.emulated(), params.blockLen, params.blockCount,
                                params.blockLen + params.srcStride};
  if (!emu::CopyIn("DataCopyPad", to, from, left, site) || !pad.isPad || left + right == 0) return;

  emu::UnifiedBuffer& ub = emu::Core::Current().ub();
  to.ForEachRun([&](int64_t row, int64_t) {
    for (int64_t at = 0; at < row_bytes; at += kSize) {
      if (at < left || at >= left + params.blockLen) std::memcpy(ub.data(row + at), &pad.paddingValue, kSize);
    }
    std::memset(ub.undefined(row), 0, row_bytes);
  });
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& params,
                 emu::Site site = emu::Here()) {
  emu::CheckCopy(params, sizeof(T), site);
  const int64_t ub_pitch = emu::WholeBlocks(params.blockLen) + params.srcStride * emu::kBlockBytes;
  emu::CopyOut(
      "DataCopyPad",
      {emu::kWrite, dst.emulated(), params.blockLen, params.blockCount, params.blockLen + params.dstStride},
      {emu::kRead, src.emulated(), params.blockLen, params.blockCount, ub_pitch}, site);
}

}  // namespace AscendC
