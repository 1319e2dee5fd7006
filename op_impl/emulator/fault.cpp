#include "op_impl/emulator/fault.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "op_impl/emulator/core.h"

namespace mco::emulator {
namespace {

const char* NameOf(Rule rule) {
  static const char* const names[] = {
      "dtype",   "round-mode", "range",       "alignment",     "copy-length",   "overlap",   "ub-overflow",
      "bounds",  "tail",       "array-dtype", "uninitialised", "queue",         "leak",      "sync",
      "barrier", "flag",       "event-id",    "write-race",    "input-written", "unwritten", "assert"};
  return names[static_cast<int>(rule)];
}

}  // namespace

// It has no file, and an offset in this library for its line.
Site SiteOfCaller(const void* return_address) {
  static const char* const base = [] {
    Dl_info library;
    dladdr(&base, &library);
    return static_cast<const char*>(library.dli_fbase);
  }();
  return {"", static_cast<int>(static_cast<const char*>(return_address) - 1 - base)};
}

std::ostream& operator<<(std::ostream& out, Site site) {
  if (!*site.file) return out << "code at " << std::hex << site.line << std::dec << ":0";
  const char* slash = std::strrchr(site.file, '/');
  return out << (slash ? slash + 1 : site.file) << ':' << site.line;
}

std::set<Rule> WaivedRules() {
  constexpr std::array kWaivable{Rule::kArrayDType,    Rule::kBarrier,   Rule::kEventId,  Rule::kLeak,
                                 Rule::kOverlap,       Rule::kQueue,     Rule::kTail,     Rule::kUbOverflow,
                                 Rule::kUninitialised, Rule::kUnwritten, Rule::kWriteRace};
  std::set<Rule> rules;
  const char* list = std::getenv("MS_CUSTOM_OPS_WAIVE");
  if (!list) return rules;
  std::istringstream names(list);
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    const auto rule =
        std::find_if(kWaivable.begin(), kWaivable.end(), [&](Rule r) { return name == NameOf(r); });
    if (rule == kWaivable.end()) {
      std::string known;
      for (const Rule each : kWaivable) known += Join(known.empty() ? "" : ", ", NameOf(each));
      throw std::runtime_error(Join("MS_CUSTOM_OPS_WAIVE has '", name, "', but takes only ", known));
    }
    rules.insert(*rule);
  }
  return rules;
}

Fault::Fault(const char* kernel, const std::string& cores, Site site, Rule rule, const std::string& detail)
    : std::runtime_error(
          Join("kernel ", kernel, ", ", cores, ", ", site, ": [", NameOf(rule), "] ", detail)) {}

void Raise(Site site, Rule rule, const std::string& detail) {
  const Core& core = Core::Current();
  throw Fault(core.grid().name(), Join("core ", core.index()), site, rule, detail);
}

void RaiseOrWarn(Site site, Rule rule, const std::function<std::string()>& detail) {
  const Core& core = Core::Current();
  Grid& grid = core.grid();
  if (!grid.Waives(rule)) Raise(site, rule, detail());
  if (!grid.IsNewAlarm(site, rule)) return;
  Warn(Fault(grid.name(), Join("core ", core.index()), site, rule, detail()));
}

void Warn(const Fault& fault) { std::fprintf(stderr, "waived: %s\n", fault.what()); }

}  // namespace mco::emulator
