// The chips that the kernels are written for: Atlas A2 and A3.
#pragma once

#include <cstdint>
#include <string>

namespace mco::emulator {

// CANN's platform query keeps back the top of UB. Only a kernel that places its tensors itself may use that.
constexpr uint32_t kUbKeptBack = 256;
constexpr uint32_t kUbBytes = 192 * 1024 - kUbKeptBack;

// From CANN's data/platform_config/<name>.ini.
struct Soc {
  const char* name;
  uint32_t vector_cores;  // two for each cube core
  uint32_t megahertz;
  uint32_t ub_bytes;
  uint32_t l2_mebibytes;
};

// Ignores case. Throws for an unknown name, and lists the known ones.
const Soc& SocNamed(const std::string& name);

// The chip in MS_CUSTOM_OPS_SOC, or an Ascend910B1.
const Soc& ChosenSoc();

}  // namespace mco::emulator
