// Kernels that repeat the vendor's experiments on copies and on bank conflicts, and two that try the
// scalar unit and the vector pipe. They have no result, and ignore the rules on what they leave in UB, so
// they are only good for a trace.
#include "common.h"
#include "op_impl/studies/study.h"

namespace mco::studies {
namespace {

// Runs kernel(attrs, x, all of UB) on every core, or on the forced number.
template <class Kernel>
void Probe(const Launch& launch, const Schema& schema, Kernel kernel) {
  const Platform platform = emulator::CurrentPlatform();
  PlanBase plan;
  plan.cores = platform.tuning.cores ? platform.tuning.cores : platform.cores;
  const auto on_core = [&](const GM_ADDR* tensors) {
    AscendC::TPipe pipe;
    Scratch ub;
    pipe.InitBuffer(ub, platform.ub_bytes);
    kernel(launch.attrs, TensorAt<half>(tensors[0]), ub);
  };
  emulator::RunOnCores(launch, schema, plan, on_core, emulator::Here());
}

// Each core reads its share of the rows, tile by tile. The columns are cut into slices, and each slice
// is read `passes` times before the next.
const Operator kCopy(
    ProbeSchema("copy_probe", {"x"}, {"tile_rows", "tile_columns", "slices", "passes"}),
    [](const Launch& launch) {
      Probe(launch, kCopy.schema(), [&](const Attrs& attrs, GlobalTensor<half> x, Scratch& ub) {
        for (const AttrSpec& attr : kCopy.schema().attrs)
          emulator::RequireRange(emulator::Here(), attr.name, attrs.Int(attr.name), 1, UINT16_MAX);
        const uint32_t tile_rows = attrs.Int("tile_rows"), tile_columns = attrs.Int("tile_columns");
        const int64_t slices = attrs.Int("slices"), passes = attrs.Int("passes");
        const int64_t width = launch.shapes[0][1], slice = DivideUp(width, slices);
        const int64_t rows = launch.shapes[0][0] / AscendC::GetBlockNum(),
                      top = rows * AscendC::GetBlockIdx();
        for (int64_t sweep = 0; sweep < slices * passes; ++sweep) {
          const int64_t left = sweep / passes * slice, right = std::min(width, left + slice);
          for (int64_t row = top; row < top + rows; row += tile_rows) {
            for (int64_t column = left; column < right; column += tile_columns) {
              const uint32_t length = std::min<int64_t>(tile_columns, right - column);
              Load(ub.Get<half>(), x[row * width + column], {tile_rows, length, width, tile_columns});
            }
          }
        }
      });
    });

// 1000 sums of 4096 floats, with operands at the given bytes of UB.
const Operator kBanks(
    ProbeSchema("bank_probe", {"x"}, {"src0", "src1", "dst", "src0_block_stride", "src0_repeat_stride"}),
    [](const Launch& launch) {
      Probe(launch, kBanks.schema(), [](const Attrs& attrs, GlobalTensor<half>, Scratch& ub) {
        const auto at = [&](const char* name) { return ub.Get<float>()[attrs.Int(name) / sizeof(float)]; };
        for (int i = 0; i < 1000; ++i)
          AscendC::Add(at("dst"), at("src0"), at("src1"), 64, 64,
                       {1, attrs.Int("src0_block_stride"), 1, 8, attrs.Int("src0_repeat_stride"), 8});
      });
    });

// The scalar unit reads the first element of each row, `passes` times over. With `waits`, it then reads a
// result of the vector pipe.
const Operator kScalarReads(ProbeSchema("scalar_probe", {"x"}, {"passes", "waits"}),
                            [](const Launch& launch) {
                              Probe(launch, kScalarReads.schema(),
                                    [&](const Attrs& attrs, GlobalTensor<half> x, Scratch& ub) {
                                      const int64_t rows = launch.shapes[0][0], width = launch.shapes[0][1];
                                      for (int64_t read = 0; read < attrs.Int("passes") * rows; ++read) {
                                        x.GetValue(read % rows * width);
                                        if (!attrs.Int("waits")) continue;
                                        AscendC::Duplicate(ub.Get<float>(), 0.0f, 1);
                                        ub.Get<float>().GetValue(0);
                                      }
                                    });
                            });

// One instruction of each class of cost, on 4096 floats, and then a barrier of all cores.
const Operator kVectorCosts(ProbeSchema("vector_probe", {"x"}, {}), [](const Launch& launch) {
  Probe(launch, kVectorCosts.schema(), [](const Attrs&, GlobalTensor<half>, Scratch& ub) {
    constexpr uint32_t kCount = 4096;
    const LocalTensor<float> a = ub.Get<float>(), b = a[kCount + 64], c = b[kCount + 64];
    AscendC::Mul(c, a, b, kCount);
    AscendC::Div(c, a, b, kCount);
    AscendC::Exp(c, a, kCount);
    AscendC::Sqrt(c, a, kCount);
    AscendC::Cast(c.ReinterpretCast<half>(), a, AscendC::RoundMode::CAST_RINT, kCount);
    AscendC::Gather(c, a, b.ReinterpretCast<uint32_t>(), 0, kCount);
    AscendC::Brcb(c, a, kCount / 64, {1, 8});
    AscendC::BlockReduceSum(c, a, kCount / 64, 64, 1, 1, 8);
    AscendC::WholeReduceSum(c, a, 64, kCount / 64, 1, 1, 8);
    AscendC::ReduceMax(c, a, b, kCount);
    AscendC::ReduceSum(c, a, b, kCount);
    AscendC::SyncAll();
  });
});

}  // namespace
}  // namespace mco::studies
