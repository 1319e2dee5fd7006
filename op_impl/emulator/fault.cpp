#include "op_impl/emulator/fault.h"

#include <cstring>

#include "op_impl/emulator/core.h"

namespace mco::emulator {
namespace {

const char* NameOf(Rule rule) {
  static const char* const names[] = {
      "dtype",       "round-mode", "range",         "alignment",  "copy-length",   "overlap",
      "ub-overflow", "bounds",     "uninitialised", "queue",      "leak",          "sync",
      "barrier",     "flag",       "event-id",      "write-race", "input-written", "unwritten"};
  return names[static_cast<int>(rule)];
}

}  // namespace

std::ostream& operator<<(std::ostream& out, Site site) {
  const char* slash = std::strrchr(site.file, '/');
  return out << (slash ? slash + 1 : site.file) << ':' << site.line;
}

Fault::Fault(const char* kernel, const std::string& cores, Site site, Rule rule, const std::string& detail)
    : std::runtime_error(
          Join("kernel ", kernel, ", ", cores, ", ", site, ": [", NameOf(rule), "] ", detail)) {}

void Raise(Site site, Rule rule, const std::string& detail) {
  const Core& core = Core::Current();
  throw Fault(core.grid().name(), Join("core ", core.index()), site, rule, detail);
}

}  // namespace mco::emulator
