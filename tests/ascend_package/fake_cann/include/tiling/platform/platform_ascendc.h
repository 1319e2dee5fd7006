// Stands in for CANN's description of the chip: an Ascend910B3.
#pragma once

#include <cstdint>

namespace fe {
struct PlatFormInfos {};
}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { UB, L2 };

struct PlatformAscendC {
  explicit PlatformAscendC(fe::PlatFormInfos*) {}
  uint32_t GetCoreNumAiv() const { return 40; }
  uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
  void GetCoreMemSize(CoreMemType type, uint64_t& bytes) const {
    bytes = type == CoreMemType::UB ? 192 << 10 : 192 << 20;
  }
};

}  // namespace platform_ascendc
