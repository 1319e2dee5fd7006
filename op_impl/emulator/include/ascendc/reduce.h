// Sums, maxima and minima over each pair, block or repeat, or over a whole tensor.
#pragma once

#include "ascendc/lanes.h"

namespace AscendC {

enum class ReduceType { SUM, MAX, MIN };
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

}  // namespace AscendC

namespace mco::emulator {

enum class Group { kPair, kBlock, kRepeat };

struct Reduction {
  const char* name;
  AscendC::ReduceType type;
  Site site;
  AscendC::ReduceOrder order = AscendC::ReduceOrder::ORDER_ONLY_VALUE;
};

// dst's repeat stride counts the results of one repeat.
void ReduceGroups(const Reduction& call, Group group, const Extent& extent, Strided dst, Strided src);
void ReduceTensor(const Reduction& call, const Extent& extent, Strided dst, Strided src, Strided scratch);
void SumIntoRegister(const Reduction& call, const Extent& extent, Strided src);
void ReadSum(void* sum, size_t bytes, Site site);
uint64_t ReadExtreme(Site site);

}  // namespace mco::emulator

#define MCO_STRIDES int64_t dst_stride, int64_t block_stride, int64_t repeat_stride
#define MCO_REDUCE(group, ...)                                                                         \
  emu::ReduceGroups({__VA_ARGS__}, emu::Group::group, {mask, repeats, kSetMask}, {dst, 1, dst_stride}, \
                    {src, block_stride, repeat_stride})

// The older names. Those for blocks and pairs take the repeats before the mask.
#define MCO_REDUCE_PARTS(Name, type, group)                                                        \
  template <class T, bool kSetMask = true>                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, emu::Mask mask, \
            MCO_STRIDES, emu::Site site = emu::Here()) {                                           \
    MCO_REDUCE(group, #Name, ReduceType::type, site);                                              \
  }

#define MCO_EXTREME_OF_REPEATS(Name, type)                                                                   \
  template <class T, bool kSetMask = true>                                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Mask mask, int64_t repeats,           \
            MCO_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX, emu::Site site = emu::Here()) { \
    MCO_REDUCE(kRepeat, #Name, ReduceType::type, site, order);                                               \
  }

#define MCO_EXTREME_OF_TENSOR(Name, type)                                                                    \
  template <class T>                                                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,             \
            int64_t count, bool index = false, emu::Site site = emu::Here()) {                               \
    const ReduceOrder order = index ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;        \
    emu::ReduceTensor({#Name, ReduceType::type, site, order}, emu::Extent::Counted(count), dst, src,         \
                      scratch);                                                                              \
  }                                                                                                          \
  template <class T>                                                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,             \
            emu::Mask mask, int64_t repeats, int64_t repeat_stride, bool index = false,                      \
            emu::Site site = emu::Here()) {                                                                  \
    const ReduceOrder order = index ? ReduceOrder::ORDER_VALUE_INDEX : ReduceOrder::ORDER_ONLY_VALUE;        \
    emu::ReduceTensor({#Name, ReduceType::type, site, order}, {mask, repeats}, dst, {src, 1, repeat_stride}, \
                      scratch);                                                                              \
  }

namespace AscendC {

template <ReduceType kType, class T, class U, bool kSetMask = true>
void ReducePairElem(const LocalTensor<T>& dst, const LocalTensor<U>& src, emu::Mask mask, int64_t repeats,
                    MCO_STRIDES, emu::Site site = emu::Here()) {
  static_assert(kType == ReduceType::SUM, "the chip only adds pairs");
  MCO_REDUCE(kPair, "ReducePairElem", kType, site);
}

template <ReduceType kType, class T, class U, bool kSetMask = true>
void ReduceDataBlock(const LocalTensor<T>& dst, const LocalTensor<U>& src, emu::Mask mask, int64_t repeats,
                     MCO_STRIDES, emu::Site site = emu::Here()) {
  MCO_REDUCE(kBlock, "ReduceDataBlock", kType, site);
}

template <ReduceType kType, class T, class U, bool kSetMask = true>
void ReduceRepeat(const LocalTensor<T>& dst, const LocalTensor<U>& src, emu::Mask mask, int64_t repeats,
                  MCO_STRIDES, ReduceOrder order = ReduceOrder::ORDER_VALUE_INDEX,
                  emu::Site site = emu::Here()) {
  MCO_REDUCE(kRepeat, "ReduceRepeat", kType, site,
             kType == ReduceType::SUM ? ReduceOrder::ORDER_ONLY_VALUE : order);
}

template <class T, bool kSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, emu::Mask mask, int64_t repeats,
                    MCO_STRIDES, emu::Site site = emu::Here()) {
  MCO_REDUCE(kRepeat, "WholeReduceSum", ReduceType::SUM, site);
}

template <class T, bool kSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t repeats, int64_t mask,
                     int64_t /* unused */, int64_t block_stride, int64_t dst_stride, int64_t repeat_stride,
                     emu::Site site = emu::Here()) {
  MCO_REDUCE(kRepeat, "RepeatReduceSum", ReduceType::SUM, site);
}

MCO_EXTREME_OF_REPEATS(WholeReduceMax, MAX)
MCO_EXTREME_OF_REPEATS(WholeReduceMin, MIN)
MCO_REDUCE_PARTS(PairReduceSum, SUM, kPair)
MCO_REDUCE_PARTS(BlockReduceSum, SUM, kBlock)
MCO_REDUCE_PARTS(BlockReduceMax, MAX, kBlock)
MCO_REDUCE_PARTS(BlockReduceMin, MIN, kBlock)
MCO_EXTREME_OF_TENSOR(ReduceMax, MAX)
MCO_EXTREME_OF_TENSOR(ReduceMin, MIN)

template <class T, bool kSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               int64_t count, emu::Site site = emu::Here()) {
  emu::ReduceTensor({"ReduceSum", ReduceType::SUM, site}, emu::Extent::Counted(count, kSetMask), dst, src,
                    scratch);
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               emu::Mask mask, int64_t repeats, int64_t repeat_stride, emu::Site site = emu::Here()) {
  emu::ReduceTensor({"ReduceSum", ReduceType::SUM, site}, {mask, repeats}, dst, {src, 1, repeat_stride},
                    scratch);
}

// The result of the last ReduceSum by count.
template <class T>
T GetReduceRepeatSumSpr(emu::Site site = emu::Here()) {
  T sum;
  emu::ReadSum(&sum, sizeof(sum), site);
  return sum;
}

template <class T = int64_t>
T GetAccVal(emu::Site site = emu::Here()) {
  return GetReduceRepeatSumSpr<T>(site);
}

// The extreme of the last search for one. Its index has an integer's bits.
template <class T>
void GetReduceRepeatMaxMinSpr(T& value, T& index, emu::Site site = emu::Here()) {
  const uint64_t bits = emu::ReadExtreme(site), high = bits >> 32;
  value = emu::LoadElement<T>(&bits);
  index = emu::LoadElement<T>(&high);
}

template <class T>
void GetReduceMaxMinCount(T& value, T& index, emu::Site site = emu::Here()) {
  GetReduceRepeatMaxMinSpr(value, index, site);
}

}  // namespace AscendC

#undef MCO_STRIDES
#undef MCO_REDUCE
#undef MCO_REDUCE_PARTS
#undef MCO_EXTREME_OF_REPEATS
#undef MCO_EXTREME_OF_TENSOR
