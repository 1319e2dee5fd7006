#include "ascendc/sort.h"

#include <numeric>

#include "op_impl/emulator/vector/lanes.h"
#include "op_impl/emulator/vector/numbers.h"

namespace mco::emulator {
namespace {

constexpr int64_t kPerRepeat = 32;
constexpr int64_t kIndexBytes = sizeof(uint32_t);

// The vendor publishes no rate for sorting. The guess is a cycle for each record of each pass.
bool Issue(const VectorCall& call, int64_t cycles, size_t results, std::vector<LocalOperand> operands) {
  for (size_t i = results; i < operands.size(); ++i) {
    if (operands[0].row_bytes > 0 && operands[i].row_bytes > 0)
      RequireDisjoint(call, operands[0], operands[i]);
  }
  return Core::Current().Issue({call.name, call.site, kVector, cycles, std::move(operands), {}, true});
}

// NaN counts as the highest.
float ScoreAt(DType dtype, Bytes at) {
  const float score = LoadOne<float>(dtype, at.data);
  return std::isnan(score) ? INFINITY : score;
}

}  // namespace

void SortScores(const char* name, Strided dst, Strided scores, Strided indices, int64_t repeats,
                std::optional<Strided> scratch, Site site) {
  kFloats.Require(scores.dtype, name, site);
  RequireRange(site, "repeatTimes", repeats, 0, UINT8_MAX);
  const int64_t count = repeats * kPerRepeat, size = BytesOf(scores.dtype, 1),
                group = scratch ? count : kPerRepeat;
  const LocalOperand out{kWrite, dst.start, count * kRecordBytes};
  if (Issue({name, site}, count, 1,
            {out, {kRead, scores.start, count * size}, {kRead, indices.start, count * kIndexBytes}})) {
    const Bytes from = Bytes::At(scores.start.byte);
    std::vector<int64_t> order(group);
    for (int64_t first = 0; first < count; first += group) {
      std::iota(order.begin(), order.end(), first);
      std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
        return ScoreAt(scores.dtype, from + a * size) > ScoreAt(scores.dtype, from + b * size);
      });
      const bool undefined = (from + first * size).Undefined(group * size);
      for (int64_t i = 0; i < group; ++i) {
        const Bytes record = Bytes::At(dst.start.byte + (first + i) * kRecordBytes);
        uint32_t score = 0;
        std::memcpy(&score, from.data + order[i] * size, size);
        record.Assign(&score, sizeof(score));
        (record + sizeof(score)).Assign(Bytes::At(indices.start.byte + order[i] * kIndexBytes), kIndexBytes);
        if (undefined) std::memset(record.flags, 1, kRecordBytes);
      }
    }
  }
  // The chip merges four lists at a time, through the scratch.
  for (int64_t sorted = kPerRepeat; sorted < group; sorted *= AscendC::MRG_SORT_ELEMENT_LEN) {
    const LocalOperand used{kWrite, scratch->start, out.row_bytes};
    if (Issue({name, site}, count, 1, {out, used})) Core::Current().ub().Forget(used.start.byte, used.End());
  }
}

void MergeLists(Strided dst, std::initializer_list<Strided> lists, const AscendC::MrgSort4Info& params,
                Site site) {
  kFloats.Require(dst.dtype, "MrgSort", site);
  if (params.validBit != 3 && params.validBit != 7 && params.validBit != 15)
    Fail(site, Rule::kRange, "validBit is ", params.validBit, ", but needs to be 3, 7 or 15");
  RequireRange(site, "repeatTimes", params.repeatTimes, 0,
               params.validBit == 15 && !params.ifExhaustedSuspension ? UINT8_MAX : 1);
  const uint16_t* lengths = params.elementLengths;
  const int count = __builtin_popcount(params.validBit);
  const int64_t records = std::accumulate(lengths, lengths + count, 0), pitch = records * kRecordBytes;
  std::vector<LocalOperand> operands{{kWrite, dst.start, pitch * params.repeatTimes}};
  for (int i = 0; i < count; ++i) {
    RequireRange(site, "a list's length", lengths[i], 0, 4095);
    if (lengths[i] > 0)
      operands.push_back({kRead, lists.begin()[i].start, lengths[i] * kRecordBytes, params.repeatTimes, pitch,
                          kBlockBytes, kRecordBytes});
  }
  std::array<uint16_t, 4>& taken = Core::Current().registers().merged;
  taken = {lengths[0], lengths[1], lengths[2], lengths[3]};
  if (!Issue({"MrgSort", site}, records * params.repeatTimes, 1, operands)) return;

  for (int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
    taken = {};
    const auto head = [&](int i) {
      return Bytes::At(lists.begin()[i].start.byte + repeat * pitch + taken[i] * kRecordBytes);
    };
    bool undefined = false;
    for (int64_t done = 0; done < records; ++done) {
      int best = -1;
      for (int i = 0; i < count; ++i) {
        if (taken[i] == lengths[i]) continue;
        undefined |= *head(i).flags == 1;
        if (best < 0 || ScoreAt(dst.dtype, head(i)) > ScoreAt(dst.dtype, head(best))) best = i;
      }
      const Bytes record = Bytes::At(dst.start.byte + repeat * pitch + done * kRecordBytes);
      record.Assign(head(best), kRecordBytes);
      if (undefined) std::memset(record.flags, 1, kRecordBytes);
      if (++taken[best] == lengths[best] && params.ifExhaustedSuspension) break;
    }
  }
}

void SplitRecords(Strided scores, Strided indices, Strided records, int64_t repeats, Site site) {
  kFloats.Require(scores.dtype, "Extract", site);
  RequireRange(site, "repeatTimes", repeats, 0, UINT8_MAX);
  const int64_t count = repeats * kPerRepeat, size = BytesOf(scores.dtype, 1);
  // Two GatherMask, of two cycles for a repeat.
  if (!Issue({"Extract", site}, 4 * repeats, 2,
             {{kWrite, scores.start, count * size},
              {kWrite, indices.start, count * kIndexBytes},
              {kRead, records.start, count * kRecordBytes}}))
    return;
  for (int64_t i = 0; i < count; ++i) {
    const Bytes record = Bytes::At(records.start.byte + i * kRecordBytes);
    Bytes::At(scores.start.byte + i * size).Assign(record, size);
    Bytes::At(indices.start.byte + i * kIndexBytes)
        .Assign(record + (kRecordBytes - kIndexBytes), kIndexBytes);
  }
}

}  // namespace mco::emulator
