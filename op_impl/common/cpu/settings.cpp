#include "op_impl/common/cpu/settings.h"

#include <sched.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "op_impl/common/aot/operator.h"

namespace mco {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kMaxDefaultThreads = 32;  // the kernels are bound by memory well before this

const char* NameOf(Isa isa) {
  const char* const names[] = {"baseline", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

// Slowest first.
std::vector<Isa> AvailableIsas() {
  std::vector<Isa> isas{Isa::baseline};
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::avx512);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::neon);
#endif
  return isas;
}

std::string AvailableNames() {
  std::string names;
  for (Isa isa : AvailableIsas()) names += (names.empty() ? "" : ", ") + std::string(NameOf(isa));
  return names;
}

Isa ChooseIsa(const char* wanted) {
  if (wanted == nullptr || *wanted == 0) return AvailableIsas().back();
  for (Isa isa : AvailableIsas()) {
    if (strcasecmp(wanted, NameOf(isa)) == 0) return isa;
  }
  throw std::runtime_error("MS_CUSTOM_OPS_ISA is '" + std::string(wanted) +
                           "', but this CPU needs one of: " + AvailableNames());
}

int ChooseThreads(const char* wanted) {
  if (wanted == nullptr || *wanted == 0) {
    cpu_set_t allowed;
    const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    const int cores = known ? CPU_COUNT(&allowed) : static_cast<int>(std::thread::hardware_concurrency());
    return std::clamp(cores, 1, kMaxDefaultThreads);
  }
  char* end = nullptr;
  const long threads = std::strtol(wanted, &end, 10);
  if (*end != 0 || threads < 1 || threads > kMaxThreads) {
    throw std::runtime_error("MS_CUSTOM_OPS_THREADS is '" + std::string(wanted) +
                             "', but needs to be a whole number from 1 to " + Text(kMaxThreads));
  }
  return static_cast<int>(threads);
}

std::atomic<Settings> current{Settings{Isa::baseline, 0}};  // no threads: not read yet

Settings ReadEnvironment() {
  const Settings settings{ChooseIsa(std::getenv("MS_CUSTOM_OPS_ISA")),
                          ChooseThreads(std::getenv("MS_CUSTOM_OPS_THREADS"))};
  current = settings;
  return settings;
}

}  // namespace

Settings CurrentSettings() {
  const Settings settings = current;
  return settings.threads > 0 ? settings : ReadEnvironment();
}

}  // namespace mco

// Reads the environment again. On success *report is "<isa>;<threads>;<available isas>".
MCO_EXPORT int mco_cpu_configure(const char** report) {
  thread_local std::string text;
  return mco::ReportErrors([&] {
    const mco::Settings settings = mco::ReadEnvironment();
    text = mco::NameOf(settings.isa) + (";" + mco::Text(settings.threads) + ";") + mco::AvailableNames();
    *report = text.c_str();
  });
}
