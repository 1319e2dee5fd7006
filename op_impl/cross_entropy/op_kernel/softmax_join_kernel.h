// Each token's loss and entropy, from all parts of its softmax. A tile is a run of tokens.
#pragma once

#include "softmax_part.h"

namespace mco {

class SoftmaxJoinKernel {
 public:
  __aicore__ inline SoftmaxJoinKernel(AscendC::TPipe& pipe, GM_ADDR parts, GM_ADDR loss, GM_ADDR entropy,
                                      GM_ADDR peak, GM_ADDR total, const SoftmaxJoinTiling& tiling)
      : t_(tiling),
        parts_(TensorAt<float>(parts)),
        loss_(TensorAt<float>(loss)),
        entropy_(TensorAt<float>(entropy)),
        peak_(TensorAt<float>(peak)),
        total_(TensorAt<float>(total)),
        queues_(pipe, tiling.buffers),
        whole_(ReservePart(pipe)),
        part_(ReservePart(pipe)) {}

  __aicore__ inline void Process() {
    KeepInfAndNan();
    const int64_t step = AscendC::GetBlockNum() * kJoinedTokens;
    for (int64_t token = AscendC::GetBlockIdx() * kJoinedTokens; token < t_.tokens; token += step) {
      const uint32_t n = static_cast<uint32_t>(Lesser<int64_t>(kJoinedTokens, t_.tokens - token));
      FindPeaks(token, n);
      AddParts(token, n);
      FindLosses(whole_, part_.peak, t_.smoothing, n);
      FindEntropy(n);
      queues_.WriteVector(loss_[token], whole_.at_label, n);
      queues_.WriteVector(entropy_[token], whole_.extra, n);
      queues_.WriteVector(peak_[token], whole_.peak, n);
      queues_.WriteVector(total_[token], whole_.total, n);
    }
  }

 private:
  __aicore__ inline static SoftmaxPart ReservePart(AscendC::TPipe& pipe) {
    return {ReserveFloats(pipe, kJoinedTokens), ReserveFloats(pipe, kJoinedTokens),
            ReserveFloats(pipe, kJoinedTokens), ReserveFloats(pipe, kJoinedTokens)};
  }

  __aicore__ inline void Read(const LocalTensor<float>& to, int64_t part, PartRow row, int64_t token,
                              uint32_t n) {
    queues_.ReadVector(to, parts_[(part * kPartRows + row) * t_.tokens + token], n);
  }

  __aicore__ inline void FindPeaks(int64_t token, uint32_t n) {
    Read(whole_.peak, 0, kPeakRow, token, n);
    for (int64_t part = 1; part < t_.parts; ++part) {
      Read(part_.peak, part, kPeakRow, token, n);
      AscendC::Max(whole_.peak, whole_.peak, part_.peak, n);
    }
  }

  __aicore__ inline void AddParts(int64_t token, uint32_t n) {
    AscendC::Duplicate(whole_.total, 0.0f, n);
    AscendC::Duplicate(whole_.at_label, 0.0f, n);
    AscendC::Duplicate(whole_.extra, 0.0f, n);
    for (int64_t part = 0; part < t_.parts; ++part) {
      Read(part_.peak, part, kPeakRow, token, n);
      Read(part_.total, part, kTotalRow, token, n);
      Read(part_.at_label, part, kLabelRow, token, n);
      Read(part_.extra, part, kExtraRow, token, n);
      AscendC::Sub(part_.peak, part_.peak, whole_.peak, n);
      RaisePeak(part_, part_.peak, t_.with_entropy, n);
      AscendC::Add(whole_.total, whole_.total, part_.total, n);
      AscendC::Add(whole_.at_label, whole_.at_label, part_.at_label, n);
      AscendC::Add(whole_.extra, whole_.extra, part_.extra, n);
    }
  }

  // Turns `extra` into  log(total) - extra / total.
  __aicore__ inline void FindEntropy(uint32_t n) {
    if (!t_.with_entropy) return AscendC::Duplicate(whole_.extra, 0.0f, n);
    AscendC::Div(part_.extra, whole_.extra, whole_.total, n);
    AscendC::Ln(whole_.extra, whole_.total, n);
    AscendC::Sub(whole_.extra, whole_.extra, part_.extra, n);
  }

  const SoftmaxJoinTiling& t_;
  GlobalTensor<float> parts_;
  GlobalTensor<float> loss_;
  GlobalTensor<float> entropy_;
  GlobalTensor<float> peak_;
  GlobalTensor<float> total_;
  RowQueues queues_;
  SoftmaxPart whole_;
  SoftmaxPart part_;
};

}  // namespace mco
