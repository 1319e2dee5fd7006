// The vendor's constants and small helpers for scalar code.
#pragma once

#include "ascendc/language.h"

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
constexpr int32_t BLOCK_CUBE = 16;
constexpr uint64_t FULL_MASK = UINT64_MAX;

constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

template <class T, class U>
using IsSameType = std::is_same<T, U>;

template <bool kFirst, class T, class U>
using Conditional = std::conditional<kFirst, T, U>;

namespace Std {
using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::is_same, std::is_same_v;
}  // namespace Std

}  // namespace AscendC

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
