// Stands in for CANN's Matmul planner, and refuses the blocks that the vendor says it refuses.
#pragma once

#include "kernel_tiling/kernel_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace matmul_tiling {

enum class DataType { DT_FLOAT, DT_FLOAT16, DT_BF16 };
enum class TPosition { GM };
enum class CubeFormat { ND };

struct MatmulApiTiling {
  explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC&) {}
  void SetAType(TPosition, CubeFormat, DataType) {}
  void SetBType(TPosition, CubeFormat, DataType, bool) {}
  void SetCType(TPosition, CubeFormat, DataType) {}
  void SetOrgShape(int, int, int) {}
  void SetBufferSpace(int, int, int) {}
  void SetShape(int m, int n, int) { rows = m, columns = n; }
  void SetFixSplit(int m, int n, int) {
    fits = m % 16 == 0 && n % 16 == 0 && m < rows + 16 && n < columns + 16 && m * n * 4 <= 128 << 10;
  }
  int64_t GetTiling(TCubeTiling&) const { return fits ? 0 : -1; }

  int rows = 0, columns = 0;
  bool fits = true;
};

}  // namespace matmul_tiling
