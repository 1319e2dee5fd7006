// One core's walk over the tiles of lists of tensors.
#pragma once

#include "adam_w_tiling.h"
#include "kernel_operator_list_tensor_intf.h"
#include "row_queues.h"

namespace mco {

class ListTiles {
 public:
  __aicore__ inline explicit ListTiles(const ListTiling& t)
      : t_(t), step_(AscendC::GetBlockNum()), index_(AscendC::GetBlockIdx() - step_) {}

  // Moves to this core's next tile, if there is one.
  __aicore__ inline bool Next() {
    for (index_ += step_; member_ < t_.count; ++member_) {
      if (index_ * t_.tile < t_.lengths[member_]) return true;
      index_ -= (t_.lengths[member_] + t_.tile - 1) / t_.tile;
    }
    return false;
  }

  __aicore__ inline RowTile Tile() const {
    const int64_t start = index_ * t_.tile, length = t_.lengths[member_];
    return RowTile(0, start, 1, static_cast<uint32_t>(Lesser<int64_t>(t_.tile, length - start)), length);
  }

  // The tensor of `list` that the tile lies in.
  template <class T>
  __aicore__ inline GlobalTensor<T> Of(AscendC::ListTensorDesc& list, bool bypass_l2 = false) const {
    return TensorAt<T>(list.GetDataPtr<uint8_t>(member_), bypass_l2);
  }

 private:
  const ListTiling& t_;
  const int64_t step_;
  int64_t index_;  // of the tile, in its tensor
  uint32_t member_ = 0;
};

__aicore__ inline AscendC::ListTensorDesc ListAt(GM_ADDR address) {
  return AscendC::ListTensorDesc(reinterpret_cast<__gm__ void*>(address));
}

__aicore__ inline GM_ADDR FirstOf(GM_ADDR list) { return ListAt(list).GetDataPtr<uint8_t>(0); }

}  // namespace mco
