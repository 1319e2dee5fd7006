// The vendor's constants and small helpers for scalar code.
#pragma once

#include "ascendc/cast.h"

namespace AscendC {

constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr int32_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint32_t ONE_REPEAT_FLOAT_SIZE = 64;
constexpr uint32_t ONE_REPEAT_HALF_SIZE = 128;
constexpr int32_t MAX_REPEAT_TIMES = 255;
constexpr int32_t DEFAULT_BLK_NUM = 8;
constexpr int32_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr uint8_t HALF_DEFAULT_REPEAT_STRIDE = 4;
constexpr uint8_t ONE_FOURTH_DEFAULT_REPEAT_STRIDE = 2;
constexpr int32_t ONE_BYTE_BIT_SIZE = 8;
constexpr int32_t DEFAULT_C0_SIZE = 32;
constexpr int32_t DEFAULT_BLOCK_SIZE = 256;
constexpr uint32_t B16_BYTE_SIZE = 2, B32_BYTE_SIZE = 4;
constexpr uint32_t B16_DATA_NUM_PER_BLOCK = 16, B32_DATA_NUM_PER_BLOCK = 8;
constexpr uint32_t B16_DATA_NUM_PER_REPEAT = 128, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t ONE_BLK_HALF_NUM = 16, ONE_BLK_FLOAT_NUM = 8;
constexpr uint32_t BRCB_BROADCAST_NUMBER = 8;
constexpr uint32_t TOTAL_UB_SIZE = 192 * 1024, TOTAL_VEC_LOCAL_SIZE = 184 * 1024;
constexpr int32_t BLOCK_CUBE = 16;
constexpr uint64_t FULL_MASK = UINT64_MAX;

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

inline int64_t ScalarCountLeadingZero(uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t bits) {
  return bits == 0 || bits == -1 ? -1 : __builtin_clrsbll(bits);
}

template <int kBit>
int64_t ScalarGetCountOfValue(uint64_t bits) {
  return __builtin_popcountll(kBit ? bits : ~bits);
}

// Where that bit first comes, from the lowest; or -1.
template <int kBit>
int64_t ScalarGetSFFValue(uint64_t bits) {
  return __builtin_ffsll(kBit ? bits : ~bits) - 1;
}

template <class From, class To, RoundMode kMode>
To ScalarCast(From value) {
  static_assert(std::is_same_v<From, float> && std::is_same_v<To, int32_t> && kMode >= RoundMode::CAST_RINT &&
                    kMode <= RoundMode::CAST_ROUND,
                "this ScalarCast is not emulated; only float to int32_t, by CAST_RINT, CAST_FLOOR, CAST_CEIL "
                "or CAST_ROUND");
  const double whole = std::array{std::nearbyint(value), std::floor(value), std::ceil(value),
                                  std::round(value)}[int(kMode) - 1];
  return std::isnan(whole) ? 0 : std::clamp<double>(whole, INT32_MIN, INT32_MAX);
}

template <class T, class... Types>
constexpr bool SupportType() {
  return emu::kIsOneOf<T, Types...>;
}

template <class T>
using PrimT = T;

template <class T, class U>
using IsSameType = std::is_same<T, U>;

template <bool kFirst, class T, class U>
using Conditional = std::conditional<kFirst, T, U>;

namespace Std {
using std::bool_constant, std::false_type, std::integral_constant, std::max, std::min, std::true_type;
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same, std::is_same_v;
}  // namespace Std

}  // namespace AscendC

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
