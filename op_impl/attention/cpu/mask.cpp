#include "op_impl/attention/cpu/mask.h"

#include <unordered_map>

#include "tiling/plan.h"

namespace mco::attention {

template <class Id>
Mask::Mask(const MaskRule& rule, const Id* segments) : key_ids(RoundUp(rule.keys, kBlockKeys), -1) {
  std::vector<Sight> documents;
  std::unordered_map<Id, int32_t> numbers;
  for (int32_t key = 0; key < rule.keys; ++key) {
    const Id id = segments ? segments[key] : 0;
    if (id < 0) continue;
    const bool continues = key > 0 && (!segments || segments[key - 1] == id);
    const int32_t next = static_cast<int32_t>(documents.size());
    const int32_t number = continues ? key_ids[key - 1] : numbers.try_emplace(id, next).first->second;
    if (number == next) documents.push_back({key, key, number, false});
    documents[number].holes |= documents[number].end != key;
    documents[number].end = key + 1;
    key_ids[key] = number;
  }

  // The queries are the last tokens. Any that lie before the first key have no segment.
  for (int64_t token = rule.keys - rule.queries; token < rule.keys; ++token) {
    const int32_t id = token >= 0 ? key_ids[token] : segments || rule.keys == 0 ? -1 : 0;
    Sight sight = id < 0 ? Sight{} : documents[id];
    if (rule.causal || rule.window) sight.end = static_cast<int32_t>(Clamp(token + 1, 0, sight.end));
    if (rule.window)
      sight.begin = static_cast<int32_t>(Clamp(token + 1 - rule.window, sight.begin, sight.end));
    sights.push_back(sight);
  }
}

template Mask::Mask(const MaskRule&, const int32_t*);
template Mask::Mask(const MaskRule&, const int64_t*);

}  // namespace mco::attention
