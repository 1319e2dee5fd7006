// Repeats the vendor's experiments on Matmul: C = A B^T for square float16 matrices. Only good for a trace.
#include "common.h"
#include "lib/matmul_intf.h"
#include "op_impl/studies/study.h"

namespace mco::studies {
namespace {

template <class T, bool kTransposed = false>
using Matrix = AscendC::MatmulType<AscendC::TPosition::GM, CubeFormat::ND, T, kTransposed>;

// Each cube takes a part of `rows` by `columns`, in each of `passes` slices of the rows.
void Multiply(const Attrs& attrs, int32_t length, const GM_ADDR* tensors) {
  if (AscendC::GetBlockIdx() % 2 != 0) return;
  const auto attr = [&](const char* name) { return static_cast<int32_t>(attrs.Int(name)); };
  TCubeTiling t{length,         length,         length, attr("rows"), attr("columns"), length,
                attr("base_m"), attr("base_n"), 64};
  t.stepKa = attr("step_a");
  t.stepKb = attr("step_b");
  t.depthA1 = attr("buffers") * t.stepKa;
  t.depthB1 = attr("buffers") * t.stepKb;
  AscendC::TPipe pipe;
  AscendC::Matmul<Matrix<half>, Matrix<half, true>, Matrix<float>, Matrix<float>, CFG_MDL> cube;
  REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), cube, &t);

  const int64_t slice = length / attr("passes"), down = slice / t.singleCoreM,
                index = AscendC::GetBlockIdx() / 2;
  const int64_t column = index / down * t.singleCoreN;
  cube.SetSingleShape(t.singleCoreM, std::min<int64_t>(t.singleCoreN, length - column), length);
  for (int64_t row = index % down * t.singleCoreM; row < length; row += slice) {
    cube.SetTensorA(TensorAt<half>(tensors[0])[row * length]);
    cube.SetTensorB(TensorAt<half>(tensors[1])[column * length], true);
    cube.IterateAll(TensorAt<float>(tensors[2])[row * length + column]);
  }
}

const Operator kMatmul(ProbeSchema("matmul_probe", {"a", "b"},
                                   {"rows", "columns", "passes", "base_m", "base_n", "step_a", "step_b",
                                    "buffers"}),
                       [](const Launch& launch) {
                         const int64_t length = launch.shapes[0][0];
                         PlanBase plan;
                         plan.cores = 2 * length / launch.attrs.Int("passes") / launch.attrs.Int("rows") *
                                      DivideUp(length, launch.attrs.Int("columns"));
                         plan.workspace_bytes = length * length * sizeof(float);
                         const auto on_core = [&](const GM_ADDR* tensors) {
                           Multiply(launch.attrs, length, tensors);
                         };
                         emulator::RunOnCores(launch, kMatmul.schema(), plan, on_core, emulator::Here());
                       });

}  // namespace
}  // namespace mco::studies
