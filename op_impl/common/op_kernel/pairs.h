// Moving elements between neighbouring lanes, for the interleaved forms.
//
// Gather can do any such move, but at 5 elements a cycle. A pair of 16-bit elements is one 32-bit word,
// and shifts run at 64 words a cycle, so Gather is left to float32.
#pragma once

#include "common.h"

namespace mco {

template <class U, class T>
__aicore__ inline LocalTensor<U> As(const LocalTensor<T>& tensor) {
  return tensor.template ReinterpretCast<U>();
}

constexpr uint64_t kEvenLanes = 0x5555555555555555;  // a mask for one repeat of floats

// Fills pair k of the result from elements step * k + first and step * k + second of the source.
class PairGather {
 public:
  __aicore__ inline void Init(AscendC::TPipe& pipe, int32_t step, int32_t first, int32_t second) {
    constexpr int32_t kSize = sizeof(float);
    step_ = step;
    pipe.InitBuffer(buffer_, kPairOffsets * kSize);
    const LocalTensor<int32_t> offsets = buffer_.Get<int32_t>();
    AscendC::CreateVecIndex(offsets, 0, kPairOffsets);
    AscendC::ShiftRight(offsets, offsets, 1, kPairOffsets);
    AscendC::Muls(offsets, offsets, step * kSize, kPairOffsets);
    for (uint32_t odd = 0; odd < 2; ++odd) {
      uint64_t lanes[2] = {kEvenLanes << odd, 0};
      AscendC::Adds(offsets, offsets, (odd ? second : first) * kSize, lanes, kPairOffsets / kRepeatFloats,
                    {1, 1, 8, 8});
    }
  }

  __aicore__ inline void Apply(const LocalTensor<float>& to, const LocalTensor<float>& from, uint32_t count) {
    AscendC::PipeBarrier<PIPE_V>();  // the compiler may not see Gather's source
    for (uint32_t done = 0; done < count; done += kPairOffsets) {
      AscendC::Gather(to[done], from[done / 2 * step_], buffer_.Get<uint32_t>(), 0,
                      Lesser(kPairOffsets, count - done));
    }
    AscendC::PipeBarrier<PIPE_V>();
  }

 private:
  Scratch buffer_;
  uint32_t step_;
};

// Splits `pairs` pairs into their first and their second elements.
template <class T>
__aicore__ inline void Unzip(const LocalTensor<T>& first, const LocalTensor<T>& second,
                             const LocalTensor<T>& from, uint32_t pairs) {
  constexpr uint8_t kEven = 1, kOdd = 2;
  const AscendC::GatherMaskParams one_pass{1, 1, 0, 0};
  uint64_t kept = 0;
  AscendC::GatherMask(first, from, kEven, true, 2 * pairs, one_pass, kept);
  AscendC::GatherMask(second, from, kOdd, true, 2 * pairs, one_pass, kept);
}

// Joins the low halves of the words in `low` and the high halves of those in `high`; the rest are zero.
template <class T, class Word>
__aicore__ inline void JoinHalves(const LocalTensor<T>& to, const LocalTensor<Word>& low,
                                  const LocalTensor<Word>& high, uint32_t words) {
  AscendC::Or(As<uint16_t>(to), As<uint16_t>(low), As<uint16_t>(high), 2 * words);
}

}  // namespace mco
