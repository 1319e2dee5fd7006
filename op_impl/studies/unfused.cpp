// Sigmoid and multiply as kernels of their own, tiled by SwiGLU's plan: what fusing is measured against.
#include "op_impl/studies/study.h"
#include "op_impl/swiglu/op_kernel/swiglu_forms.h"
#include "tiling/swiglu_plan.h"

namespace mco::studies {
namespace {

// One input gives its sigmoid, and two their product.
template <class T, uint32_t kInputs>
void RunStep(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(SwigluTiling);
  GET_TILING_DATA(t, tiling);
  AscendC::TPipe pipe;
  Scratch scratch;
  InQueue in;
  OutQueue out;
  pipe.InitBuffer(scratch, 2 * t.plane * sizeof(float));
  pipe.InitBuffer(in, t.buffers, kInputs * t.plane * sizeof(T));
  pipe.InitBuffer(out, t.buffers, t.plane * sizeof(T));
  KeepInfAndNan();
  const LocalTensor<float> a = scratch.Get<float>(), b = a[t.plane];
  if (kInputs == 1) AscendC::Duplicate(b, 1.0f, t.plane);

  const int64_t core = AscendC::GetBlockIdx();
  for (int64_t i = FirstTile(t, core), end = FirstTile(t, core + 1); i < end; ++i) {
    const SwigluTile tile(t, i);
    LocalTensor<T> inputs = in.AllocTensor<T>();
    Load(inputs, TensorAt<T>(x, t.bypass_l2)[tile.start], tile.rows);
    if (kInputs == 2) Load(inputs[t.plane], TensorAt<T>(y, t.bypass_l2)[tile.start], tile.rows);
    in.EnQue(inputs);

    inputs = in.DeQue<T>();
    Widen(a, inputs, (kInputs - 1) * t.plane + tile.count);
    in.FreeTensor(inputs);
    if (kInputs == 2) {
      AscendC::Mul(a, a, b, tile.count);
    } else {
      AscendC::Muls(a, a, -1.0f, tile.count);
      AscendC::Exp(a, a, tile.count);
      AscendC::Adds(a, a, 1.0f, tile.count);
      AscendC::Div(a, b, a, tile.count);
    }
    LocalTensor<T> result = out.AllocTensor<T>();
    Narrow(result, a, tile.count);
    out.EnQue(result);

    result = out.DeQue<T>();
    Store(TensorAt<T>(z)[tile.start], result, tile.rows);
    out.FreeTensor(result);
  }
}

template <class T>
void Sigmoid(GM_ADDR x, GM_ADDR z, GM_ADDR /*workspace*/, GM_ADDR tiling) {
  RunStep<T, 1>(x, x, z, tiling);
}

template <class T>
void Multiply(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR /*workspace*/, GM_ADDR tiling) {
  RunStep<T, 2>(x, y, z, tiling);
}

Plan<SwigluTiling> PlanStep(const Shapes& in, const DTypes& dtypes, const Attrs&, const Platform& platform) {
  const swiglu_plan::Work sigmoid{1, 2, 1, 6, 8, false}, multiply{2, 2, 1, 3, 4, false};
  return swiglu_plan::Make(DescribeSwiglu(in[0]), dtypes[0], in.size() == 1 ? sigmoid : multiply, platform);
}

template <class Entry>
Entry ForDType(const Launch& launch, Entry float32, Entry float16, Entry bfloat16) {
  return std::array{float32, float16, float16, bfloat16}[emulator::BuildFor(launch.dtypes[0])];
}

const Operator kSigmoid(ElementwiseSchema("sigmoid", {{"x", AnyFloat()}}), [](const Launch& launch) {
  const auto entry = ForDType(launch, Sigmoid<float>, Sigmoid<half>, Sigmoid<bfloat16_t>);
  emulator::LaunchKernel(launch, kSigmoid.schema(), entry, PlanStep);
});

const Operator kMultiply(ElementwiseSchema("multiply", {{"x", AnyFloat()}, {"y", Like("x")}}),
                         [](const Launch& launch) {
                           const auto entry =
                               ForDType(launch, Multiply<float>, Multiply<half>, Multiply<bfloat16_t>);
                           emulator::LaunchKernel(launch, kMultiply.schema(), entry, PlanStep);
                         });

}  // namespace
}  // namespace mco::studies
