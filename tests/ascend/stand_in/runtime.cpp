// The functions of CANN's runtime that must do something; the build adds the rest, which only succeed.
// Every stream is synchronous, so events have always happened.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>

#include "link.h"

thread_local bool stand_in::has_context = false;

namespace {

int NewHandle(void** handle) {
  *handle = new char;
  return 0;
}

}  // namespace

namespace ge {

// The plugin's static constructors register their error messages here.
struct StatusFactory {
  static StatusFactory* Instance();
  std::map<uint32_t, std::string> descriptions;
};

StatusFactory* StatusFactory::Instance() {
  static auto* const factory = new StatusFactory;
  return factory;
}

// Before an aclop launch, the plugin makes sure that CANN's graph engine knows the operator.
struct OperatorFactory {
  struct Blank {
    void* words[3];
  };

  static bool IsExistOp(const char*);
  static bool IsExistOp(const std::string&);
  static Blank CreateOperator(const char*, const char*);
  static Blank CreateOperator(const std::string&, const std::string&);
};

bool OperatorFactory::IsExistOp(const char*) { return true; }
bool OperatorFactory::IsExistOp(const std::string&) { return true; }
OperatorFactory::Blank OperatorFactory::CreateOperator(const char*, const char*) { return {}; }
OperatorFactory::Blank OperatorFactory::CreateOperator(const std::string&, const std::string&) { return {}; }

}  // namespace ge

extern "C" {

const char* aclrtGetSocName() { return "Ascend910B3"; }
const char* aclGetRecentErrMsg() { return stand_in::LastError(); }
int aclrtGetDevice(int32_t* device) { return *device = 0; }
int aclrtGetDeviceCount(uint32_t* count) { return *count = 8, 0; }
int aclrtGetRunMode(int* mode) { return *mode = 1 /* ACL_HOST */, 0; }

// MindSpore takes a few large blocks and manages them, so nothing is ever given back.
// CANN does not clear a block. Its two ends, which MindSpore uses first, hold NaN.
int aclrtMalloc(void** address, size_t bytes) {
  static std::atomic<size_t> used{0};
  const size_t offset = used.fetch_add((bytes + 1023) / 512 * 512);
  *address = stand_in::DeviceMemory() + offset;
  if (offset + bytes > stand_in::kMemoryBytes) return 1;
  const size_t end = std::min<size_t>(bytes, 16 << 20);
  for (size_t start : {size_t{0}, bytes - end})
    std::memset(stand_in::DeviceMemory() + offset + start, 0xff, end);
  return 0;
}

int aclrtMallocAlign32(void** address, size_t bytes) { return aclrtMalloc(address, bytes); }
int aclrtReserveMemAddress(void** address, size_t bytes) { return aclrtMalloc(address, bytes); }
int aclrtMallocPhysical(void** handle) { return NewHandle(handle); }
int aclrtMallocHost(void** address, size_t bytes) { return !(*address = std::malloc(bytes)); }
int aclrtFreeHost(void* address) { return std::free(address), 0; }
int aclrtGetMemInfo(int, size_t* free, size_t* total) { return *free = *total = size_t{8} << 30, 0; }

int memcpy_s(void* to, size_t room, const void* from, size_t bytes) {
  return bytes > room || (std::memmove(to, from, bytes), false);
}

int memset_s(void* to, size_t room, int value, size_t bytes) {
  return bytes > room || (std::memset(to, value, bytes), false);
}

int aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, int kind) {
  if (kind == 2 /* ACL_MEMCPY_DEVICE_TO_HOST */) ++stand_in_waits;
  return memcpy_s(to, room, from, bytes);
}

int aclrtMemcpyAsync(void*, size_t, const void*, size_t, int) __attribute__((alias("aclrtMemcpy")));
int aclrtMemset(void*, size_t, int, size_t) __attribute__((alias("memset_s")));
int aclrtMemsetAsync(void*, size_t, int, size_t) __attribute__((alias("memset_s")));

int aclrtSetDevice() { return stand_in::has_context = true, 0; }
int aclrtSetCurrentContext() { return aclrtSetDevice(); }
int aclrtCreateContext(void** context) { return aclrtSetDevice(), NewHandle(context); }
int aclrtGetCurrentContext(void** context) { return *context = stand_in::DeviceMemory(), 0; }
int aclrtCreateStream(void** stream) { return NewHandle(stream); }
int aclrtCreateStreamWithConfig(void** stream) { return NewHandle(stream); }
int aclrtCreateEvent(void** event) { return NewHandle(event); }
int aclrtCreateEventWithFlag(void** event) { return NewHandle(event); }
int aclrtCreateEventExWithFlag(void** event) { return NewHandle(event); }
void* aclrtAllocatorCreateDesc() { return new char; }

int aclrtSynchronizeStream() { return ++stand_in_waits, 0; }
int aclrtSynchronizeStreamWithTimeout() __attribute__((alias("aclrtSynchronizeStream")));
int aclrtSynchronizeDevice() __attribute__((alias("aclrtSynchronizeStream")));
int aclrtSynchronizeDeviceWithTimeout() __attribute__((alias("aclrtSynchronizeStream")));
int aclrtSynchronizeEvent() __attribute__((alias("aclrtSynchronizeStream")));

int aclrtQueryEventStatus(void*, int* status) { return *status = 1 /* recorded */, 0; }
int aclrtStreamQuery(void*, int* status) { return *status = 0 /* complete */; }
int aclrtLaunchCallback(void (*callback)(void*), void* argument) { return callback(argument), 0; }
int aclrtProcessReport() { return usleep(100000); }  // a thread calls it in a loop

// What the build makes of a function that would start work on the chip.
int StandInRefuse(const char* name) {
  return stand_in::Request(R"({"stage": "refuse", "name": )" + stand_in::Json(name) + "}");
}

}  // extern "C"
