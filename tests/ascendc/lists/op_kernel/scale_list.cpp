// y[i] = x[i] * factor, with a core for each tensor. `facts` gets the chip's cores, and whether there is a
// bias.
#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"
#include "scale_list_tiling.h"

using namespace AscendC;

template <typename T, bool kHasBias>
__global__ __aicore__ void scale_list(GM_ADDR x, GM_ADDR factor, GM_ADDR bias, GM_ADDR y, GM_ADDR facts,
                                      GM_ADDR workspace, GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(ScaleListTiling);
  GET_TILING_DATA(t, tiling);
  uint64_t shape[8];
  TensorDesc<T> desc;
  desc.SetShapeAddr(shape);
  ListTensorDesc(x).GetDesc(desc, GetBlockIdx());
  GlobalTensor<T> from = desc.GetDataObj(), to;
  to.SetGlobalBuffer(ListTensorDesc(y).GetDataPtr<T>(GetBlockIdx()));
  for (uint64_t i = 0; i < from.GetSize(); ++i) to(i) = static_cast<float>(from.GetValue(i)) * t.factor;
  assert(*(__gm__ int32_t*)factor == t.factor);
  if (GetBlockIdx() > 0) return;
  GlobalTensor<int32_t> out;
  out.SetGlobalBuffer((__gm__ int32_t*)facts);
  out(0) += t.chip_cores;
  out(1) += kHasBias;
}
