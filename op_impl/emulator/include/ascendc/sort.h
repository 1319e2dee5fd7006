// Sorting, from the highest score down. A sorted tensor holds records of 8 bytes: a score, and then its
// index.
#pragma once

#include "ascendc/library.h"

namespace AscendC {

constexpr int32_t MRG_SORT_ELEMENT_LEN = 4;

struct MrgSort4Info {
  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t* lengths, bool stops, uint16_t lists, uint16_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(stops),
        validBit(lists),
        repeatTimes(repeats) {}

  uint16_t elementLengths[MRG_SORT_ELEMENT_LEN] = {};
  bool ifExhaustedSuspension = false;  // stop once a list has run out
  uint16_t validBit = 0;
  int64_t repeatTimes = 1;
};

template <class T>
struct MrgSortSrcList {
  MrgSortSrcList() = default;
  MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c,
                 const LocalTensor<T>& d)
      : src1(a), src2(b), src3(c), src4(d) {}

  LocalTensor<T> src1, src2, src3, src4;
};

}  // namespace AscendC

namespace mco::emulator {

constexpr uint32_t kRecordBytes = 8;

// Each repeat is 32 scores. With `scratch` they are sorted all together.
void SortScores(const char* name, Strided dst, Strided scores, Strided indices, int64_t repeats,
                std::optional<Strided> scratch, Site site);
void MergeLists(Strided dst, std::initializer_list<Strided> lists, const AscendC::MrgSort4Info& params,
                Site site);
void SplitRecords(Strided scores, Strided indices, Strided records, int64_t repeats, Site site);

}  // namespace mco::emulator

namespace AscendC {

// In elements of T.
template <class T>
constexpr uint32_t GetSortLen(uint32_t records) {
  return records * emu::kRecordBytes / sizeof(T);
}

template <class T>
constexpr uint32_t GetSortOffset(uint32_t records) {
  return GetSortLen<T>(records);
}

// Atlas A2 sorts plain scores, so there is nothing to prepare.
template <class T>
void Concat(LocalTensor<T>& scores, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) {
  scores = src;
}

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
            int64_t repeats, emu::Site site = emu::Here()) {
  emu::SortScores("Sort32", dst, scores, indices, repeats, std::nullopt, site);
}

template <class T, bool kWhole>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices,
          const LocalTensor<T>& scratch, int64_t repeats, emu::Site site = emu::Here()) {
  emu::SortScores("Sort", dst, scores, indices, repeats,
                  kWhole ? std::optional<emu::Strided>(scratch) : std::nullopt, site);
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const MrgSort4Info& params,
             emu::Site site = emu::Here()) {
  emu::MergeLists(dst, {src.src1, src.src2, src.src3, src.src4}, params, site);
}

// How many records the last MrgSort took from each list.
inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {
  const std::array<uint16_t, 4>& taken = emu::Core::Current().registers().merged;
  first = taken[0], second = taken[1], third = taken[2], fourth = taken[3];
}

template <class T, bool kStops = false>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& src, const uint16_t* lengths,
             uint32_t* taken, uint16_t lists, int32_t repeats, emu::Site site = emu::Here()) {
  MrgSort(dst, src, MrgSort4Info(lengths, kStops, lists, repeats), site);
  if (kStops) std::copy_n(emu::Core::Current().registers().merged.begin(), MRG_SORT_ELEMENT_LEN, taken);
}

template <class T>
void Extract(const LocalTensor<T>& scores, const LocalTensor<uint32_t>& indices, const LocalTensor<T>& sorted,
             int64_t repeats, emu::Site site = emu::Here()) {
  emu::SplitRecords(scores, indices, sorted, repeats, site);
}

}  // namespace AscendC
