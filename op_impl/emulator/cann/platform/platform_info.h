// The chip, as shape inference asks for it.
#pragma once

#include "tiling/platform/platform_ascendc.h"

namespace fe {

struct PlatformInfo {
  struct {
    std::string short_soc_version;
  } str_info;
  struct {
    uint32_t ai_core_cnt, vector_core_cnt;
    uint64_t l2_size;
  } soc_info{};
  struct {
    uint64_t ub_size;
  } ai_core_spec{};
};

struct OptionalInfo {};

struct PlatformInfoManager {
  static PlatformInfoManager& Instance() {
    static PlatformInfoManager manager;
    return manager;
  }

  uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo&) const {
    const PlatFormInfos& chip = PlatFormInfos::Current();
    chip.GetPlatformRes("version", "Short_SoC_version", info.str_info.short_soc_version);
    info.soc_info = {chip.GetCoreNumByType("AiCore"), chip.vector_cores, chip.l2_mebibytes << 20};
    info.ai_core_spec.ub_size = chip.ub_bytes;
    return 0;
  }
};

}  // namespace fe
