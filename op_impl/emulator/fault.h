// How the emulator reports a broken rule.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>

namespace mco::emulator {

// A line of a kernel. Every API call ends in a parameter `Site site = Here()`, which the caller fills in.
struct Site {
  const char* file;
  int line;
};

constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }

// For a call through a pointer, which has no place for that parameter. It is written "code at OFFSET:0".
Site SiteOfCaller(const void* return_address);

std::ostream& operator<<(std::ostream& out, Site site);

// docs/emulator.md explains each.
enum class Rule {
  kDType,
  kRoundMode,
  kRange,
  kAlignment,
  kCopyLength,
  kOverlap,
  kUbOverflow,
  kBounds,
  kTail,
  kArrayDType,
  kUninitialised,
  kQueue,
  kLeak,
  kSync,
  kBarrier,
  kFlag,
  kEventId,
  kWriteRace,
  kInputWritten,
  kUnwritten,
  kAssert,
};

// Those in MS_CUSTOM_OPS_WAIVE. Throws for a name that cannot be waived.
std::set<Rule> WaivedRules();

struct Fault : std::runtime_error {
  Fault(const char* kernel, const std::string& cores, Site site, Rule rule, const std::string& detail);
};

// Of a rule that is waived.
void Warn(const Fault& fault);

template <class... Parts>
std::string Join(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// Throws a Fault in the name of the running kernel and core.
[[noreturn]] void Raise(Site site, Rule rule, const std::string& detail);

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void Fail(Site site, Rule rule, Parts... parts) {
  Raise(site, rule, Join(parts...));
}

// For a rule that the kernel can run on after breaking. If MS_CUSTOM_OPS_WAIVE lists it, each line warns
// once.
void RaiseOrWarn(Site site, Rule rule, const std::function<std::string()>& detail);

template <class... Parts>
__attribute__((cold, noinline)) void Alarm(Site site, Rule rule, Parts... parts) {
  RaiseOrWarn(site, rule, [&] { return Join(parts...); });
}

inline void RequireRange(Site site, const char* what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    Fail(site, Rule::kRange, what, " is ", value, ", outside ", least, "..", most);
}

}  // namespace mco::emulator
