// The host side of add_kernel.h.
#include "op_impl/studies/add_kernel.h"
#include "op_impl/studies/study.h"

namespace mco::studies {
namespace {

Schema AddSchema() {
  return ElementwiseSchema("add", {{"x", Only("float16")}, {"y", Like("x")}},
                           {{"bypass_l2", AttrType::kBool}, {"scalar", AttrType::kBool}});
}

Plan<AddTiling> PlanAdd(const Shapes& in, const DTypes&, const Attrs& attrs, const Platform& platform) {
  constexpr int64_t kTensors = 3, kSize = sizeof(half);
  const int64_t length = ElementCount(in[0]), cores = CoresFor(platform, kTensors * length * kSize);
  const uint32_t buffers = BuffersFor(platform);
  int64_t tile =
      LargestTile(platform, kRowAlignment, [&](int64_t n) { return buffers * kTensors * n * kSize; });
  if (!platform.tuning.tile) tile = Clamp(RoundUp(DivideUp(length, cores), 256), 256, tile);

  Plan<AddTiling> plan;
  plan.tiling = {length, static_cast<uint32_t>(tile), buffers, attrs.Flag("bypass_l2"), attrs.Flag("scalar")};
  plan.cores = Clamp(DivideUp(length, tile), 1, cores);
  plan.summary = {{"buffers", buffers},
                  {"tile", tile},
                  {"tiles", DivideUp(length, tile)},
                  {"bypass_l2", attrs.Flag("bypass_l2")}};
  return plan;
}

const Operator kAdd(AddSchema(), [](const Launch& launch) {
  emulator::LaunchKernel(launch, AddSchema(), add_kernel, PlanAdd);
});

}  // namespace
}  // namespace mco::studies
