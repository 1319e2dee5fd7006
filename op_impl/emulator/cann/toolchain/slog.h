// CANN's log, under a project's own macros. Only errors are printed.
#pragma once

#include <cstdio>

enum { DLOG_DEBUG, DLOG_INFO, DLOG_WARN, DLOG_ERROR, DLOG_EVENT = 0x10 };
enum { OP = 63 };

inline int CheckLogLevel(int, int level) { return level == DLOG_ERROR; }

#define DlogSub(module, part, level, ...) \
  (CheckLogLevel(module, level) && std::fprintf(stderr, __VA_ARGS__) && std::fputc('\n', stderr))
#define dlog_error(module, ...) DlogSub(module, "", DLOG_ERROR, __VA_ARGS__)
#define dlog_warn(...) (void)0
#define dlog_info(...) (void)0
#define dlog_debug(...) (void)0
#define REPORT_INNER_ERROR(...) (void)0
#define REPORT_CALL_ERROR(...) (void)0
