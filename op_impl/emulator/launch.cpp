#include "op_impl/emulator/launch.h"

#include <cstring>
#include <deque>
#include <optional>

#include "op_impl/emulator/tensor_list.h"

namespace mco::emulator {
namespace {

thread_local Tracing* tracing = nullptr;
thread_local std::optional<Plan<std::string>> given_plan;

// What a kernel receives for a list of these shapes, which starts at tensor `first` of the launch.
std::vector<uint64_t> ListFrom(size_t first, const Shapes& shapes) {
  std::vector<uint64_t> addresses(shapes.size());
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = GlobalMemory::AddressOf(first + i);
  return DescribeList(shapes, addresses);
}

}  // namespace

// Makes this thread's next launch run as on an NPU: with the tiling, cores and workspace that op_host chose.
MCO_EXPORT void mco_use_tiling(const char* tiling, int64_t bytes, uint32_t cores, int64_t workspace_bytes) {
  given_plan.emplace();
  given_plan->tiling.assign(tiling, bytes);
  given_plan->cores = cores;
  given_plan->workspace_bytes = workspace_bytes;
}

bool TakeGivenPlan(PlanBase& plan, void* tiling, size_t tiling_bytes) {
  const auto given = std::exchange(given_plan, std::nullopt);
  if (!given) return false;
  if (given->tiling.size() != tiling_bytes) {
    throw std::runtime_error(
        Join("the kernel takes ", tiling_bytes, " bytes of tiling, not ", given->tiling.size()));
  }
  std::memcpy(tiling, given->tiling.data(), tiling_bytes);
  plan = *given;
  return true;
}

Tracing::Tracing(const Platform& platform) : platform(platform) { tracing = this; }
Tracing::~Tracing() { tracing = nullptr; }

Platform PlatformOf(const Soc& soc) {
  return Platform(soc.vector_cores, soc.ub_bytes, int64_t{soc.l2_mebibytes} << 20);
}

Platform CurrentPlatform() { return tracing ? tracing->platform : PlatformOf(ChosenSoc()); }

size_t BuildFor(const std::string& dtype, const std::string& parameter) {
  const std::pair<const char*, const char*> builds[] = {{"float32", "float32"},
                                                        {"float16", "float32"},
                                                        {"float16", "float16"},
                                                        {"bfloat16", "float32"},
                                                        {"bfloat16", "bfloat16"}};
  for (size_t i = 0; i < std::size(builds); ++i) {
    if (dtype == builds[i].first && parameter == builds[i].second) return i;
  }
  throw DTypeError("the emulator has no build of the kernel for " + dtype + " with " + parameter);
}

void RunOnCores(const Launch& launch, const Schema& schema, const PlanBase& plan,
                const std::function<void(const GM_ADDR*)>& kernel, Site site) {
  const std::string name = std::string("mco_") + schema.name;
  const Platform platform = CurrentPlatform();
  if (plan.cores < 1 || plan.cores > platform.cores) {
    throw Fault(name.c_str(), "all cores", site, Rule::kRange,
                Join("the plan asks for ", plan.cores, " cores, outside 1..", platform.cores));
  }

  const std::vector<Argument> arguments = ArgumentsOf(schema, launch.attrs);
  std::vector<std::string> names(arguments.size());
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < arguments.size(); ++i) {
    names[i] = arguments[i].Name();
    const Tensor::Role role = arguments[i].input->use == Use::kWritten ? Tensor::kInPlace : Tensor::kInput;
    const int64_t bytes = ElementCount(launch.shapes[i]) * ElementBytes(launch.dtypes[i]);
    tensors.push_back({names[i].c_str(), role, launch.inputs[i], bytes});
  }
  for (size_t i = 0; i < schema.outputs.size(); ++i) {
    const int64_t bytes = ElementCount(launch.output_shapes[i]) * ElementBytes(launch.output_dtypes[i]);
    tensors.push_back({schema.outputs[i].name, Tensor::kOutput, launch.outputs[i], bytes});
  }
  std::vector<uint8_t> workspace(tracing ? 0 : plan.workspace_bytes);
  tensors.push_back(
      {"workspace", Tensor::kWorkspace, tracing ? nullptr : workspace.data(), plan.workspace_bytes});

  std::vector<GM_ADDR> addresses;
  std::deque<std::vector<uint64_t>> lists;
  for (size_t i = 0; i < tensors.size();) {
    Shapes members;
    if (i < arguments.size() && arguments[i].input->is_list) {
      members.assign(&launch.shapes[i], &launch.shapes[i] + launch.attrs.Int("count"));
    } else if (i == arguments.size() && !lists.empty()) {
      members = launch.output_shapes;
    }
    addresses.push_back(members.empty()
                            ? reinterpret_cast<GM_ADDR>(GlobalMemory::AddressOf(i))
                            : reinterpret_cast<GM_ADDR>(lists.emplace_back(ListFrom(i, members)).data()));
    i += std::max<size_t>(members.size(), 1);
  }
  if (tracing) tracing->trace.plan = plan.summary;
  Grid grid(name.c_str(), plan.cores, platform.ub_bytes, tensors, tracing ? &tracing->trace : nullptr);
  grid.Run([&] { kernel(addresses.data()); }, site);
}

}  // namespace mco::emulator
