// The way from CANN's libraries to the device process, and what they send along it.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

// Totals for the process; counters.py reads them.
extern "C" std::atomic<int64_t> stand_in_plans, stand_in_launches, stand_in_aclop_launches, stand_in_waits;

namespace stand_in {

constexpr size_t kMemoryBytes = size_t{64} << 30;  // sparse: only touched pages exist

// The memory that the device process shares.
char* DeviceMemory();

// With STAND_IN_IDLE=1 nothing is planned or computed, so that a program's time is the host's alone.
bool IsIdle();

// Sends a line of JSON and waits. Returns CANN's status; after a failure, LastError() has the reason.
int Request(const std::string& json, uint64_t* workspace_bytes = nullptr);
int Fail(const std::string& reason);
const char* LastError();

inline std::string Json(int64_t number) { return std::to_string(number); }
inline std::string Json(const char* text) { return '"' + std::string(text) + '"'; }
inline std::string Json(const std::string& json) { return json; }

template <class Item>
std::string Json(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + Json(item);
  return "[" + text + "]";
}

// A value on the host, as bytes of one of CANN's dtypes.
std::string HostJson(const void* data, size_t bytes, int dtype, const std::vector<int64_t>& shape = {});

// Waits for the oldest batch of a data channel, and gives its columns as a list of such values.
int TakeBatch(const std::string& channel, std::string* json);

// An argument of an aclnn function: CANN's aclTensor, aclScalar, aclIntArray or aclTensorList.
struct Object {
  virtual ~Object() = default;
  virtual std::string Describe() const = 0;
};

// What a call of a GetWorkspaceSize function was given, in order.
struct Argument {
  Argument(const Object* given) : object(given), json("null") {}
  Argument(int64_t number) : json(Json(number)) {}
  Argument(int32_t number) : json(Json(number)) {}
  Argument(double number) : json(HostJson(&number, sizeof(number), 11)) {}
  Argument(const char* text) : json(Json(text)) {}

  const Object* object = nullptr;
  std::string json;
};

struct Executor;

// Whether this thread has set a device or a context.
extern thread_local bool has_context;

// The two stages of every aclnn operator. A `generated` one is what CANN's op_build makes of a definition.
int Prepare(const char* name, bool generated, std::vector<Argument> arguments, uint64_t* workspace_bytes,
            Executor** executor);
int Launch(void* workspace, uint64_t workspace_bytes, Executor* executor);

}  // namespace stand_in
