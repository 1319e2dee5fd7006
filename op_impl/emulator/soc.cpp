#include "op_impl/emulator/soc.h"

#include <strings.h>

#include <cstdlib>
#include <stdexcept>

namespace mco::emulator {
namespace {

constexpr Soc kSocs[] = {
    {"Ascend910B1", 48, 1850, kUbBytes, 192},    {"Ascend910B2", 48, 1800, kUbBytes, 192},
    {"Ascend910B2C", 48, 1800, kUbBytes, 192},   {"Ascend910B3", 40, 1800, kUbBytes, 192},
    {"Ascend910B4", 40, 1500, kUbBytes, 96},     {"Ascend910B4-1", 40, 1500, kUbBytes, 168},
    {"Ascend910_9362", 40, 1500, kUbBytes, 168}, {"Ascend910_9372", 40, 1800, kUbBytes, 192},
    {"Ascend910_9381", 48, 1800, kUbBytes, 192}, {"Ascend910_9382", 48, 1800, kUbBytes, 192},
    {"Ascend910_9391", 48, 1850, kUbBytes, 192}, {"Ascend910_9392", 48, 1850, kUbBytes, 192},
};

const Soc& Find(const std::string& name, const char* source) {
  std::string known;
  for (const Soc& soc : kSocs) {
    if (strcasecmp(name.c_str(), soc.name) == 0) return soc;
    known += (known.empty() ? "" : ", ") + std::string(soc.name);
  }
  throw std::runtime_error(source + (" is '" + name + "', but needs to be one of ") + known);
}

}  // namespace

const Soc& SocNamed(const std::string& name) { return Find(name, "the SoC"); }

const Soc& ChosenSoc() {
  const char* name = std::getenv("MS_CUSTOM_OPS_SOC");
  return name && *name ? Find(name, "MS_CUSTOM_OPS_SOC") : kSocs[0];
}

}  // namespace mco::emulator
