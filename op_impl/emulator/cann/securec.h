// The checked copies that CANN's headers bring with them.
#pragma once

#include <cerrno>
#include <cstring>

using errno_t = int;
#define EOK 0

inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t bytes) {
  return bytes > room ? ERANGE : (std::memcpy(to, from, bytes), EOK);
}

inline errno_t memset_s(void* to, size_t room, int byte, size_t bytes) {
  return bytes > room ? ERANGE : (std::memset(to, byte, bytes), EOK);
}
