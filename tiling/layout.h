// Sizes in UB that kernels and their plans must agree on. Plain C++11.
#pragma once

#include <cstdint>

namespace mco {

constexpr uint32_t kBlockBytes = 32;     // operands start on a block
constexpr uint32_t kRepeatFloats = 64;   // what one repeat of a vector instruction covers
constexpr uint32_t kMostRepeats = 255;   // of one instruction; also the longest repeat stride, in blocks
constexpr uint32_t kRowAlignment = 16;   // elements: rows start on a block in every float dtype
constexpr uint32_t kPairOffsets = 1024;  // entries in the table of a PairGather

}  // namespace mco
