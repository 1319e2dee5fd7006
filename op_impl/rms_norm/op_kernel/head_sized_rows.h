// Quicker arithmetic for unpadded rows of 128 or 256 floats, as most heads are.
#pragma once

#include "rms_norm_tiling.h"
#include "row_math.h"

namespace mco {

// Each row's sum of a b. Products are added as they are made, so `work` needs only one repeat for each row.
__aicore__ inline void SumProductsOfHeads(const LocalTensor<float>& sums, const LocalTensor<float>& a,
                                          const LocalTensor<float>& b, const LocalTensor<float>& work,
                                          const Rows& rows) {
  const uint64_t mask = kRepeatFloats;
  const uint8_t repeats = static_cast<uint8_t>(rows.count);
  const uint8_t pitch = static_cast<uint8_t>(rows.length / kBlockFloats);
  const AscendC::BinaryRepeatParams by_row{1, 1, 1, kRepeatFloats / kBlockFloats, pitch, pitch};
  AscendC::Mul(work, a, b, mask, repeats, by_row);
  for (uint32_t at = kRepeatFloats; at < rows.length; at += kRepeatFloats)
    AscendC::MulAddDst(work, a[at], b[at], mask, repeats, by_row);
  ReduceRows<Op::kAdd>(sums, work, {rows.count, kRepeatFloats, kRepeatFloats, kRepeatFloats});
}

// Multiplies each row by its factor. PerRow's block shares a bank group with half of a row's repeats, which
// then take two cycles. Here a row's even blocks meet a copy in an odd group, and its odd blocks one in an
// even group. So `blocks` is twice as long as PerRow's.
__aicore__ inline void MultiplyHeads(const LocalTensor<float>& plane, const LocalTensor<float>& factors,
                                     const LocalTensor<float>& blocks, const Rows& rows) {
  const uint64_t mask = kRepeatFloats;
  const uint8_t repeats = static_cast<uint8_t>(rows.count);
  const uint8_t pitch = static_cast<uint8_t>(rows.length / kBlockFloats);
  const uint8_t eights = static_cast<uint8_t>(AlignUp(rows.count, kBlockFloats) / kBlockFloats);
  const AscendC::BinaryRepeatParams every_other{2, 2, 0, pitch, pitch, 2};
  for (uint32_t odd = 0; odd < 2; ++odd) {
    const LocalTensor<float> copies = blocks[odd ? 0 : kBlockFloats];
    AscendC::Brcb(copies, factors, eights, {2, 2 * kBlockFloats});
    for (uint32_t at = odd * kBlockFloats; at < rows.length; at += kBankFloats)
      AscendC::Mul(plane[at], plane[at], copies, mask, repeats, every_other);
  }
}

}  // namespace mco
