// Stands in for CANN's Matmul planner, and refuses the blocks that the vendor says it refuses.
#pragma once

#include "kernel_tiling/kernel_tiling.h"
#include "tiling/platform/platform_ascendc.h"
#include "tiling/scratch_sizes.h"

namespace matmul_tiling {

enum class DataType { DT_FLOAT, DT_FLOAT16, DT_BF16 };
enum class TPosition { GM };
enum class CubeFormat { ND };

struct MatmulApiTiling {
  explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC&) {}
  void SetAType(TPosition, CubeFormat, DataType) {}
  void SetBType(TPosition, CubeFormat, DataType, bool) {}
  void SetCType(TPosition, CubeFormat, DataType) {}
  void SetOrgShape(int, int n, int k) { cube.N = n, cube.Ka = cube.Kb = k; }
  void SetBufferSpace(int, int, int) {}
  void SetShape(int m, int n, int k) { cube.singleCoreM = m, cube.singleCoreN = n, cube.singleCoreK = k; }
  void SetFixSplit(int m, int n, int) {
    cube.baseM = m, cube.baseN = n;
    fits = m % 16 == 0 && n % 16 == 0 && m < cube.singleCoreM + 16 && n < cube.singleCoreN + 16 &&
           m * n * 4 <= 128 << 10;
  }
  int64_t GetTiling(TCubeTiling& result) const { return result = cube, fits ? 0 : -1; }

  TCubeTiling cube;
  bool fits = true;
};

}  // namespace matmul_tiling
