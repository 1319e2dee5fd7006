// The chip, as tiling sees it.
#pragma once

#include <cstdint>
#include <string>

enum class NpuArch : uint32_t {
  DAV_1001 = 1001,
  DAV_2002 = 2002,
  DAV_2201 = 2201,
  DAV_3002 = 3002,
  DAV_3003 = 3003,
  DAV_3113 = 3113,
  DAV_3510 = 3510,
  DAV_5102 = 5102,
  DAV_RESV = 0xFFFF
};

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM };

// An Ascend910B3, unless op_build is told of another chip.
struct PlatFormInfos {
  static PlatFormInfos& Current() {
    static PlatFormInfos chip;
    return chip;
  }

  uint32_t GetCoreNum() const { return vector_cores; }
  uint32_t GetCoreNumByType(const std::string& type) const {
    return vector_cores / (type == "AiCore" ? 2 : 1);
  }

  void GetLocalMemSize(LocalMemType type, uint64_t& bytes) const {
    const uint64_t kibibytes[] = {64, 64, 128, 512, l2_mebibytes << 10, 0, 64 << 20};
    bytes = type == LocalMemType::UB ? ub_bytes : kibibytes[static_cast<int>(type)] << 10;
  }

  bool GetPlatformRes(const std::string& label, const std::string& key, std::string& value) const {
    if (label != "version" || key != "Short_SoC_version") return false;
    return value = family == "ascend910b" ? "Ascend910B" : "Ascend910_93", true;
  }

  std::string family = "ascend910b";  // as AddConfig names it
  uint32_t vector_cores = 40;
  uint64_t ub_bytes = 196352;
  uint64_t l2_mebibytes = 192;
};

}  // namespace fe

namespace platform_ascendc {

using CoreMemType = fe::LocalMemType;

enum class SocVersion {
  ASCEND910,
  ASCEND910B,
  ASCEND310P,
  ASCEND310B,
  ASCEND950,
  ASCEND910_95 = ASCEND950,
  ASCEND910_93,
  ASCEND910E,
  RESERVED_VERSION = 99999
};

class PlatformAscendC {
 public:
  explicit PlatformAscendC(fe::PlatFormInfos* chip) : chip_(chip) {}

  // Atlas A3 answers as Atlas A2 does.
  SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
  NpuArch GetCurNpuArch() const { return NpuArch::DAV_2201; }

  uint32_t GetCoreNum() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAiv() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAic() const { return chip_->vector_cores / 2; }
  uint32_t GetCoreNumVector() const { return 0; }
  uint32_t GetLibApiWorkSpaceSize() const { return 16 << 20; }
  void GetCoreMemSize(CoreMemType type, uint64_t& bytes) const { chip_->GetLocalMemSize(type, bytes); }

  uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
    if (cubes == 0 || vectors < cubes) return slices;
    return (slices + vectors / cubes - 1) / (vectors / cubes);
  }

 private:
  fe::PlatFormInfos* chip_;
};

struct PlatformAscendCManager {
  static PlatformAscendC* GetInstance(const char* = nullptr) {
    static PlatformAscendC chip(&fe::PlatFormInfos::Current());
    return &chip;
  }
};

}  // namespace platform_ascendc
