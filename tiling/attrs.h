// An operator's attributes: constants of a call, known when its graph compiles.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace mco {

enum class AttrType { kBool, kInt, kFloat };

struct AttrSpec {
  const char* name;
  AttrType type;
};

// The values of one call. Asking for a name or a type that the schema does not declare is an error.
class Attrs {
 public:
  void Add(const AttrSpec& spec, double value) { entries_.push_back({spec, value}); }

  bool Flag(const char* name) const { return Find(name, AttrType::kBool) != 0; }
  int64_t Int(const char* name) const { return static_cast<int64_t>(Find(name, AttrType::kInt)); }
  float Float(const char* name) const { return static_cast<float>(Find(name, AttrType::kFloat)); }

 private:
  struct Entry {
    AttrSpec spec;
    double value;
  };

  double Find(const char* name, AttrType type) const {
    for (const Entry& entry : entries_) {
      if (entry.spec.type == type && std::strcmp(entry.spec.name, name) == 0) return entry.value;
    }
    throw std::logic_error(std::string("the schema has no attribute ") + name + " of that type");
  }

  std::vector<Entry> entries_;
};

}  // namespace mco
