// Stands in for CANN's Matmul API, as a vector core sees it: C = A B^T in global memory, without a bias,
// by a call that returns when the cube has finished.
#pragma once

#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"
#include "op_impl/emulator/cube.h"

enum class CubeFormat { ND };

struct MatmulConfig {
  bool intrinsicsCheck;
  bool doMultiDataLoad;
};

constexpr MatmulConfig GetMDLConfig(bool intrinsics_limit = false) { return {intrinsics_limit, true}; }
inline constexpr MatmulConfig CFG_NORM{false, false}, CFG_MDL = GetMDLConfig();

#define REGIST_MATMUL_OBJ(pipe, workspace, matmul, tiling) (matmul).Register(pipe, workspace, tiling)

namespace AscendC {

template <TPosition kPosition, CubeFormat, class Element, bool kTransposed = false>
struct MatmulType {
  static_assert(kPosition == TPosition::GM, "the emulator multiplies only matrices in global memory");
  using T = Element;
  static constexpr bool isTrans = kTransposed;
};

template <class A, class B, class C, class Bias = C, const MatmulConfig& kConfig = CFG_NORM>
class Matmul {
  using T = typename A::T;
  static_assert(std::is_same_v<T, typename B::T> && emu::kIsOneOf<T, float, half, bfloat16_t>,
                "the cube multiplies two matrices of one float dtype");
  static_assert(std::is_same_v<typename C::T, float> && !A::isTrans && B::isTrans,
                "the emulator has only float C = A B^T");

 public:
  void SetSingleShape(int64_t m, int64_t n, int64_t k, emu::Site site = emu::Here()) {
    cube_.SetShape(m, n, k, site);
  }

  void SetTensorA(const GlobalTensor<T>& a) { cube_.SetA(a.emulated()); }

  void SetTensorB(const GlobalTensor<T>& b, bool transposed = false, emu::Site site = emu::Here()) {
    if (!transposed)
      emu::Fail(site, emu::Rule::kRange, "SetTensorB does not transpose B, but its MatmulType does");
    cube_.SetB(b.emulated());
  }

  void IterateAll(const GlobalTensor<float>& c, emu::Site site = emu::Here()) {
    cube_.Multiply(c.emulated(), site);
  }

  void End() { cube_.End(); }

  // The emulator's own, for REGIST_MATMUL_OBJ.
  void Register(TPipe*, GM_ADDR, const TCubeTiling* tiling, emu::Site site = emu::Here()) {
    cube_.Register(*tiling, kConfig.intrinsicsCheck, kConfig.doMultiDataLoad, site);
  }

 private:
  emu::Cube cube_{sizeof(T), [](const uint8_t* at) { return static_cast<float>(emu::LoadElement<T>(at)); }};
};

}  // namespace AscendC

namespace matmul = AscendC;
