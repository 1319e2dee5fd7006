// CANN's newer interface to its log. Only errors are printed.
#pragma once

#include <cstdarg>
#include <cstdint>

#include "toolchain/slog.h"

enum { DLOG_TYPE_DEBUG, DLOG_TYPE_RUN };

inline int32_t AlogCheckDebugLevel(uint32_t module, int32_t level) { return CheckLogLevel(module, level); }

inline int32_t AlogRecord(uint32_t module, uint32_t, int32_t level, const char* format, ...) {
  if (!CheckLogLevel(module, level)) return 0;
  va_list values;
  va_start(values, format);
  std::vfprintf(stderr, format, values);
  va_end(values);
  std::fputc('\n', stderr);
  return 0;
}
