// CANN's named queues of batches, through which MindSpore sinks data. A GetNext launch takes the oldest
// batch.
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "link.h"

namespace stand_in {
namespace {

constexpr int kQueueEmpty = 207013, kQueueFull = 207014;
constexpr auto kLongestWait = std::chrono::seconds(60);

struct Item {
  bool is_tensor;  // else it marks the end of the data
  std::vector<int64_t> shape;
  int dtype;
  void* data;  // the caller's, until it is sent
  size_t bytes;
};

using Dataset = std::vector<Item*>;
using Batch = std::vector<std::string>;  // as HostJson; none at the end of the data

struct Channel {
  size_t capacity;
  std::deque<Batch> batches;
};

// Never destroyed, since MindSpore's threads may outlive static objects.
std::mutex& mutex = *new std::mutex;
std::condition_variable& changed = *new std::condition_variable;
auto& channels = *new std::map<std::string, Channel>;

Channel* Find(const std::string& name) {
  const auto found = channels.find(name);
  return found == channels.end() ? nullptr : &found->second;
}

}  // namespace

int TakeBatch(const std::string& name, std::string* json) {
  std::unique_lock<std::mutex> lock(mutex);
  if (!changed.wait_for(lock, kLongestWait, [&] { return Find(name) && !Find(name)->batches.empty(); }))
    return Fail("GetNext: no batch came on channel " + name);
  const Batch batch = std::move(Find(name)->batches.front());
  Find(name)->batches.pop_front();
  changed.notify_all();
  *json = Json(batch);
  return batch.empty() ? Fail("GetNext: the data has ended") : 0;
}

extern "C" {

Item* acltdtCreateDataItem(int kind, const int64_t* shape, size_t rank, int dtype, void* data, size_t bytes) {
  return new Item{kind == 0 /* ACL_TENSOR_DATA_TENSOR */, {shape, shape + rank}, dtype, data, bytes};
}

int acltdtDestroyDataItem(Item* item) { return delete item, 0; }
Dataset* acltdtCreateDataset() { return new Dataset; }
int acltdtDestroyDataset(Dataset* dataset) { return delete dataset, 0; }
int acltdtAddDataItem(Dataset* dataset, Item* item) { return dataset->push_back(item), 0; }
size_t acltdtGetDatasetSize(const Dataset* dataset) { return dataset->size(); }
Item* acltdtGetDataItem(const Dataset* dataset, size_t index) { return dataset->at(index); }

// A handle is the channel's name.
std::string* acltdtCreateChannelWithCapacity(uint32_t, const char* name, size_t capacity) {
  const std::lock_guard<std::mutex> lock(mutex);
  channels[name].capacity = capacity;
  return new std::string(name);
}

int acltdtDestroyChannel(std::string* name) {
  const std::lock_guard<std::mutex> lock(mutex);
  channels.erase(*name);
  changed.notify_all();
  return delete name, 0;
}

int acltdtCleanChannel(const std::string* name) {
  const std::lock_guard<std::mutex> lock(mutex);
  channels.at(*name).batches.clear();
  return changed.notify_all(), 0;
}

int acltdtQueryChannelSize(const std::string* name, size_t* size) {
  const std::lock_guard<std::mutex> lock(mutex);
  return *size = channels.at(*name).batches.size(), 0;
}

// A negative timeout has no end.
int acltdtSendTensor(const std::string* handle, const Dataset* dataset, int32_t milliseconds) {
  Batch batch;
  for (const Item* item : *dataset) {
    if (item->is_tensor) batch.push_back(HostJson(item->data, item->bytes, item->dtype, item->shape));
  }
  const std::string name = *handle;
  const auto ready = [&] { return !Find(name) || Find(name)->batches.size() < Find(name)->capacity; };
  std::unique_lock<std::mutex> lock(mutex);
  if (milliseconds < 0) changed.wait(lock, ready);
  if (!changed.wait_for(lock, std::chrono::milliseconds(milliseconds), ready)) return kQueueFull;
  if (!Find(name)) return Fail("acltdtSendTensor: channel " + name + " has been destroyed");
  Find(name)->batches.push_back(std::move(batch));
  return changed.notify_all(), 0;
}

// No operator of the stand-in sends to the host. MindSpore's threads ask in a loop.
int acltdtReceiveTensor() { return std::this_thread::sleep_for(std::chrono::milliseconds(100)), kQueueEmpty; }

}  // extern "C"

}  // namespace stand_in
