// How CANN hands a list of tensors to a kernel. The kernel's GM_ADDR leads to 64-bit words:
//   the offset in bytes of the addresses;
//   for each tensor, its rank with its index in the high half, and then its lengths;
//   the addresses.
#pragma once

#include <cstdint>
#include <vector>

namespace mco::emulator {

inline std::vector<uint64_t> DescribeList(const std::vector<std::vector<int64_t>>& shapes,
                                          const std::vector<uint64_t>& addresses) {
  std::vector<uint64_t> words(1);
  for (uint64_t index = 0; index < shapes.size(); ++index) {
    const std::vector<int64_t> shape = shapes[index].empty() ? std::vector<int64_t>{1} : shapes[index];
    words.push_back(shape.size() | index << 32);
    words.insert(words.end(), shape.begin(), shape.end());
  }
  words[0] = words.size() * sizeof(uint64_t);
  words.insert(words.end(), addresses.begin(), addresses.end());
  return words;
}

}  // namespace mco::emulator
