// HCCL for workers on one machine. A group is a folder, through which collectives.py passes the data.
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "link.h"

namespace stand_in {
namespace {

constexpr int kFloat32 = 4;

struct Group {
  std::string folder;
  uint32_t size, rank;
};

int Collective(const char* name, const Group& group, char* from, char* to, uint64_t count, int dtype,
               int option = 0) {
  const std::vector<int64_t> numbers = {
      group.size, group.rank, from - DeviceMemory(), to - DeviceMemory(), static_cast<int64_t>(count),
      dtype,      option};
  return Request(R"({"stage": "collective", "name": )" + Json(name) + R"(, "folder": )" +
                 Json(group.folder.c_str()) + R"(, "numbers": )" + Json(numbers) + "}");
}

}  // namespace

extern "C" {

int HcclGetRootInfo(char* info) {
  std::strcpy(info, (std::filesystem::temp_directory_path() / "stand-in-group-XXXXXX").c_str());
  return !mkdtemp(info);
}

int HcclBarrier(Group* group) {
  return Collective("Barrier", *group, DeviceMemory(), DeviceMemory(), 0, kFloat32);
}

// It must wait for all ranks: when it returns, MindSpore's root withdraws the group's name.
int HcclCommInitRootInfo(uint32_t size, const char* info, uint32_t rank, Group** group) {
  *group = new Group{info, size, rank};
  return HcclBarrier(*group);
}

int HcclCommInitRootInfoConfig(uint32_t size, const char* info, uint32_t rank, void*, Group** group) {
  return HcclCommInitRootInfo(size, info, rank, group);
}

int HcclGetCommAsyncError(Group*, int* error) { return *error = 0; }

int HcclAllReduce(char* from, char* to, uint64_t count, int dtype, int reduction, Group* group) {
  return Collective("AllReduce", *group, from, to, count, dtype, reduction);
}

int HcclReduceScatter(char* from, char* to, uint64_t count, int dtype, int reduction, Group* group) {
  return Collective("ReduceScatter", *group, from, to, count, dtype, reduction);
}

int HcclAllGather(char* from, char* to, uint64_t count, int dtype, Group* group) {
  return Collective("AllGather", *group, from, to, count, dtype);
}

int HcclBroadcast(char* data, uint64_t count, int dtype, uint32_t root, Group* group) {
  return Collective("Broadcast", *group, data, data, count, dtype, root);
}

int HcclAlltoAll(char* from, uint64_t count, int dtype, char* to, uint64_t, int, Group* group) {
  return Collective("AlltoAll", *group, from, to, count, dtype);
}

int HcclSend(char* from, uint64_t count, int dtype, uint32_t receiver, Group* group) {
  return Collective("Send", *group, from, from, count, dtype, receiver);
}

int HcclRecv(char* to, uint64_t count, int dtype, uint32_t sender, Group* group) {
  return Collective("Recv", *group, to, to, count, dtype, sender);
}

}  // extern "C"

}  // namespace stand_in
