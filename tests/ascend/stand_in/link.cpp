#include "link.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

std::atomic<int64_t> stand_in_plans, stand_in_launches, stand_in_aclop_launches, stand_in_waits;

namespace stand_in {
namespace {

constexpr int kInvalidParameter = 161002;

thread_local std::string last_error;

int MemoryFile() {
  static const int file = [] {
    const int created = memfd_create("stand-in NPU", MFD_CLOEXEC);
    if (ftruncate(created, kMemoryBytes) != 0) std::abort();
    return created;
  }();
  return file;
}

// The device's standard input is a socket to us, and its standard output the memory. It ends when we do.
FILE* StartDevice() {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, MemoryFile(), STDOUT_FILENO);
  std::string program = std::string(std::getenv("ASCEND_HOME_PATH")) + "/device";
  char* const words[] = {program.data(), nullptr};
  posix_spawn(nullptr, words[0], &files, nullptr, words, environ);
  close(ends[1]);
  return fdopen(ends[0], "r");
}

}  // namespace

char* DeviceMemory() {
  static void* const memory =
      mmap(nullptr, kMemoryBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, MemoryFile(), 0);
  return static_cast<char*>(memory);
}

bool IsIdle() {
  static const char* const setting = std::getenv("STAND_IN_IDLE");
  return setting && std::strcmp(setting, "1") == 0;
}

// The answer is a line: the workspace's size, or `!` and a reason.
int Request(const std::string& json, uint64_t* workspace_bytes) {
  if (IsIdle()) return 0;
  static std::mutex one_at_a_time;
  static FILE* const device = StartDevice();
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  const std::string line = json + "\n";
  char answer[4096] = "!the stand-in's device process has ended\n";
  send(fileno(device), line.data(), line.size(), MSG_NOSIGNAL);
  if (!std::fgets(answer, sizeof(answer), device) || answer[0] == '!')
    return Fail(std::string(answer + 1, std::strcspn(answer + 1, "\n")));
  if (workspace_bytes) *workspace_bytes = std::stoull(answer);
  return 0;
}

int Fail(const std::string& reason) {
  last_error = reason;
  std::fprintf(stderr, "stand-in CANN: %s\n", LastError());
  return kInvalidParameter;
}

const char* LastError() { return last_error.c_str(); }

std::string HostJson(const void* data, size_t bytes, int dtype, const std::vector<int64_t>& shape) {
  const auto* const first = static_cast<const uint8_t*>(data);
  return R"({"bytes": )" + Json(std::vector<int64_t>(first, first + bytes)) + R"(, "dtype": )" + Json(dtype) +
         R"(, "shape": )" + Json(shape) + "}";
}

}  // namespace stand_in
