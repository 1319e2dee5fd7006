// What all vector instructions share: masks, repeats and strides.
//
// The templates in this folder only describe their arguments. The work is in op_impl/emulator/vector, so that
// a kernel compiles quickly. Integers are wider than the vendor's, so that a value that would wrap is seen.
#pragma once

#include "ascendc/tensor.h"

namespace mco::emulator {

// A vector operand. Strides count 32-byte blocks.
struct Strided {
  template <class T>
  Strided(const AscendC::LocalTensor<T>& tensor, int64_t block_stride = 1, int64_t repeat_stride = 8)
      : start(tensor.emulated()),
        dtype(kDTypeOf<T>),
        block_stride(block_stride),
        repeat_stride(repeat_stride) {}

  LocalAddress start;
  DType dtype;
  int64_t block_stride;
  int64_t repeat_stride;
};

// Stands for both of the vendor's overloads: a number of lanes, or an array with a bit for each.
struct Mask {
  template <class Integer, class = std::enable_if_t<std::is_convertible_v<Integer, int64_t>>>
  Mask(Integer count) : count(count) {}
  Mask(const uint64_t* bits) : bits(bits) {}

  int64_t count = 0;
  const uint64_t* bits = nullptr;
};

// The elements that a call asks for. Without `sets_mask`, the core's mask register says which.
struct Extent {
  static Extent Counted(int64_t count, bool sets_mask = true) { return {count, 1, sets_mask, true}; }

  Mask mask;
  int64_t repeats;
  bool sets_mask = true;
  bool counted = false;  // elements follow one another, whatever the strides
};

void SetMask(Mask mask, int64_t per_repeat, bool is_count, Site site);

}  // namespace mco::emulator

#define MCO_UNWRAP(...) __VA_ARGS__

// A call with exactly the vendor's signature, for a kernel that takes its address, as in `Op<half, Adds>`.
// Only that deduces `Void`, so a plain call never picks it, and keeps its Site.
#define MCO_BY_POINTER(Name, template_parameters, parameters, ...)     \
  template <MCO_UNWRAP template_parameters, class Void>                \
  __attribute__((noinline)) Void Name parameters {                     \
    Name(__VA_ARGS__, emu::SiteOfCaller(__builtin_return_address(0))); \
  }

namespace AscendC {

struct UnaryRepeatParams {
  constexpr UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(int64_t dst_block, int64_t src_block, int64_t dst_repeat, int64_t src_repeat)
      : dstBlkStride(dst_block),
        srcBlkStride(src_block),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}

  int64_t dstBlkStride = 1;
  int64_t srcBlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t srcRepStride = 8;
};

struct BinaryRepeatParams {
  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(int64_t dst_block, int64_t src0_block, int64_t src1_block, int64_t dst_repeat,
                               int64_t src0_repeat, int64_t src1_repeat)
      : dstBlkStride(dst_block),
        src0BlkStride(src0_block),
        src1BlkStride(src1_block),
        dstRepStride(dst_repeat),
        src0RepStride(src0_repeat),
        src1RepStride(src1_repeat) {}

  int64_t dstBlkStride = 1;
  int64_t src0BlkStride = 1;
  int64_t src1BlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t src0RepStride = 8;
  int64_t src1RepStride = 8;
};

enum class MaskMode : uint8_t { NORMAL, COUNTER };

constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};

inline void SetMaskCount() { emu::Core::Current().registers().mask_is_count = true; }
inline void SetMaskNorm() { emu::Core::Current().registers().mask_is_count = false; }
inline void ResetMask() { emu::Core::Current().registers().mask = emu::Core::Registers::kAllLanes; }

template <class T, MaskMode kMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
  emu::Core::Current().registers().mask = {low, high};
}

template <class T, MaskMode kMode = MaskMode::NORMAL>
void SetVectorMask(int64_t length, emu::Site site = emu::Here()) {
  emu::SetMask(length, emu::kRepeatBytes / sizeof(T), kMode == MaskMode::COUNTER, site);
}

struct AscendCUtils {
  // 1 keeps inf and NaN in 16-bit results. 0 turns inf into the largest number, and NaN into 0.
  static void SetOverflow(uint64_t mode) { emu::Core::Current().registers().saturate = mode != 1; }

  template <class T, bool kSetMask = true>
  static void SetMask(uint64_t high, uint64_t low) {
    if (kSetMask) SetVectorMask<T>(high, low);
  }

  template <class T, bool kSetMask = true>
  static void SetMask(int32_t lanes, emu::Site site = emu::Here()) {
    if (kSetMask) emu::SetMask(std::min(lanes, 128), 128, false, site);
  }

  static void ResetMask() { AscendC::ResetMask(); }
  static constexpr int32_t GetC0Size() { return emu::kBlockBytes; }
  static constexpr int32_t GetC0Count(int32_t element_bytes) { return GetC0Size() / element_bytes; }
};

}  // namespace AscendC
