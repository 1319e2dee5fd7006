// One small product, done right or with one mistake. test_cube_rules.py names the mistake.
#include "lib/matmul_intf.h"
#include "op_impl/emulator/soc.h"

namespace {

using namespace AscendC;
namespace emulator = mco::emulator;

constexpr int32_t kM = 20, kN = 40, kK = 24;

template <class T, bool kTransposed = false>
using Matrix = MatmulType<TPosition::GM, CubeFormat::ND, T, kTransposed>;

template <class T>
GlobalTensor<T> TensorNumber(size_t index) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<T*>(emulator::GlobalMemory::AddressOf(index)));
  return tensor;
}

void Multiply(const std::string& mistake) {
  TCubeTiling tiling{kN, kK, kK, kM, kN, kK, 16, 32};
  if (mistake == "ragged base") tiling.baseN = 24;
  if (mistake == "large base") tiling.baseM = tiling.baseN = 256;
  if (mistake == "ragged depth") tiling.baseK = 12;
  if (mistake == "deep base") tiling.baseK = 1024;
  if (mistake == "three buffers") tiling.depthA1 = 3;
  if (mistake == "full L1") tiling.depthB1 = tiling.stepKb = 256;
  if (mistake == "long rows") tiling.Ka = 65536;

  TPipe pipe;
  TBuf<TPosition::VECCALC> buffer;
  Matmul<Matrix<float>, Matrix<float, true>, Matrix<float>> cube;
  if (mistake == "buffer first") pipe.InitBuffer(buffer, 32);
  if (mistake != "unregistered") REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), cube, &tiling);
  if (GetBlockIdx() == 1 && mistake != "shared result") return;

  const GlobalTensor<float> a = TensorNumber<float>(0), b = TensorNumber<float>(1),
                            c = TensorNumber<float>(2);
  if (mistake == "large tail") cube.SetSingleShape(kM + 1, kN, kK);
  if (mistake != "no operand") cube.SetTensorA(a[mistake == "overrun" ? 1 : 0]);
  cube.SetTensorB(b, mistake != "not transposed");
  cube.IterateAll(c);

  pipe.InitBuffer(buffer, 32);
  DataCopy(buffer.Get<float>(), c, 8);
  if (mistake != "result still being read") {
    SetFlag<HardEvent::MTE2_S>(EVENT_ID0);
    WaitFlag<HardEvent::MTE2_S>(EVENT_ID0);
  }
  cube.IterateAll(c);
  cube.End();
}

}  // namespace

// The fault's message, or an empty one. With `cycles`, it traces, and adds up the cube's work there.
extern "C" const char* multiply(const char* mistake, float* a, float* b, float* c, int64_t* cycles) {
  static std::string message;
  emulator::Trace trace;
  emulator::Grid grid("product", mistake == std::string("odd cores") ? 1 : 2, emulator::kUbBytes,
                      {{"a", emulator::Tensor::kInput, a, 4 * kM * kK},
                       {"b", emulator::Tensor::kInput, b, 4 * kN * kK},
                       {"c", emulator::Tensor::kOutput, c, 4 * kM * kN}},
                      cycles ? &trace : nullptr);
  try {
    grid.Run([&] { Multiply(mistake); });
  } catch (const emulator::Fault& fault) {
    return (message = fault.what()).c_str();
  }
  if (!cycles) return "";
  for (const emulator::Event& event : trace.cores[0].events) {
    if (event.pipe == emulator::kCube) *cycles += event.cycles;
  }
  return "";
}
