#include "op_impl/emulator/cube.h"

#include <cstring>

namespace mco::emulator {
namespace {

constexpr int64_t kFractal = 16;
constexpr int64_t kL0Bytes = 64 * 1024;  // each of L0A and L0B
constexpr int64_t kL0cBytes = 128 * 1024;
constexpr int64_t kL1Bytes = 512 * 1024;
constexpr int64_t kL0aRate = 256, kL0bRate = 128;  // bytes per cycle, from L1
constexpr int64_t kWide = sizeof(float);

int64_t Fractals(int64_t length, int64_t unit) { return (length + unit - 1) / unit; }

}  // namespace

void Cube::Register(const TCubeTiling& tiling, bool allows_long_rows, bool copies_in_steps, Site site) {
  Core& core = Core::Current();
  if (core.ub().peak_bytes() > 0) Fail(site, Rule::kQueue, "REGIST_MATMUL_OBJ has to come before InitBuffer");
  if (core.grid().cores() % 2 != 0) {
    Fail(site, Rule::kRange, "each cube has two vector cores, but the plan asks for ", core.grid().cores());
  }
  for (const int64_t base : {tiling.baseM, tiling.baseN}) {
    if (base <= 0 || base % kFractal != 0)
      Fail(site, Rule::kAlignment, "a base block has a side of ", base,
           ", which is not whole fractals of 16");
  }
  RequireRange(site, "the base block's size in L0C", kWide * tiling.baseM * tiling.baseN, 1, kL0cBytes);
  if (!allows_long_rows)
    RequireRange(site, "K without intrinsicsCheck", std::max(tiling.Ka, tiling.Kb), 1, UINT16_MAX);
  RequireRange(site, "singleCoreN", tiling.singleCoreN, 1, tiling.N);
  RequireRange(site, "singleCoreK", tiling.singleCoreK, 1, std::min(tiling.Ka, tiling.Kb));
  RequireOperandsFit(tiling, site);
  tiling_ = tiling;
  copies_in_steps_ = copies_in_steps;
  SetShape(tiling.singleCoreM, tiling.singleCoreN, tiling.singleCoreK, site);
}

void Cube::RequireOperandsFit(const TCubeTiling& t, Site site) const {
  const int64_t row_bytes = t.baseK * element_bytes_;
  if (row_bytes <= 0 || row_bytes % kBlockBytes != 0)
    Fail(site, Rule::kAlignment, "baseK is ", t.baseK, ", which is not whole blocks of 32 bytes");
  RequireRange(site, "an operand's base block in L0", std::max(t.baseM, t.baseN) * row_bytes, 1, kL0Bytes);
  for (const auto& [depth, step] :
       {std::pair(t.depthA1, t.stepM * t.stepKa), {t.depthB1, t.stepN * t.stepKb}}) {
    if (step < 1 || (depth != step && depth != 2 * step))
      Fail(site, Rule::kRange, "a depth in L1 is ", depth, ", but needs to be one or two steps of ", step);
  }
  RequireRange(site, "the operands' size in L1", (t.baseM * t.depthA1 + t.baseN * t.depthB1) * row_bytes, 1,
               kL1Bytes);
}

Staging Cube::StagingOf(int64_t m, int64_t n) const {
  const TCubeTiling& t = *tiling_;
  Staging staging;
  const auto add = [&](int64_t rows, int64_t step, int64_t depth, int64_t rate) {
    if (!copies_in_steps_) step = 1;
    const int64_t copies = Fractals(k_, step * t.baseK);
    staging.rows += rows * copies;
    if (depth >= 2 * step) return;
    staging.waits = std::max(staging.waits, copies);
    staging.move_cycles += rows * k_ * element_bytes_ / rate;
  };
  add(m, t.stepKa, t.depthA1, kL0aRate);
  add(n, t.stepKb, t.depthB1, kL0bRate);
  return staging;
}

void Cube::SetShape(int64_t m, int64_t n, int64_t k, Site site) {
  RequireRegistered(site);
  RequireRange(site, "singleM", m_ = m, 1, tiling_->singleCoreM);
  RequireRange(site, "singleN", n_ = n, 1, tiling_->singleCoreN);
  RequireRange(site, "singleK", k_ = k, 1, tiling_->singleCoreK);
}

void Cube::Multiply(GlobalAddress c, Site site) {
  RequireRegistered(site);
  if (!a_ || !b_) Fail(site, Rule::kUninitialised, "IterateAll needs SetTensorA and SetTensorB first");
  RequireEarlierResultRead(c, site);

  Core& core = Core::Current();
  const TCubeTiling& t = *tiling_;
  const auto block = [](Access access, GlobalAddress start, int64_t row, int64_t rows, int64_t bytes,
                        int64_t pitch) {
    start.byte += row * pitch;
    return GlobalOperand{access, start, bytes, rows, pitch};
  };
  // In a cycle the cube multiplies 16 x 16 x 16 elements of 16 bits, or 16 x 16 x 4 floats.
  const int64_t depth = Fractals(k_, element_bytes_ == kWide ? 4 : kFractal);
  for (int64_t row = 0; row < m_; row += t.baseM) {
    for (int64_t column = 0; column < n_; column += t.baseN) {
      const int64_t m = std::min<int64_t>(t.baseM, m_ - row), n = std::min<int64_t>(t.baseN, n_ - column);
      const GlobalOperand a = block(kRead, *a_, row, m, k_ * element_bytes_, t.Ka * element_bytes_);
      const GlobalOperand b = block(kRead, *b_, column, n, k_ * element_bytes_, t.Kb * element_bytes_);
      const GlobalOperand out =
          block(kWrite, {c.byte + column * kWide, c.bypass_l2}, row, m, n * kWide, t.N * kWide);
      const int64_t cycles = Fractals(m, kFractal) * Fractals(n, kFractal) * depth;
      if (core.Issue({"IterateAll", site, kCube, cycles, {}, {a, b, out}})) Compute(a, b, out);
      if (core.recording()) core.trace().stagings.push_back(StagingOf(m, n));
    }
  }
  core.ordering().Await(kScalar, core.ordering().Signal(kCube));
}

void Cube::RequireRegistered(Site site) const {
  if (!tiling_) Fail(site, Rule::kUninitialised, "this Matmul has not been through REGIST_MATMUL_OBJ");
}

// Reads of global memory are not tracked, so any copy into UB since the earlier result counts as reading it.
void Cube::RequireEarlierResultRead(GlobalAddress c, Site site) {
  const Ordering& ordering = Core::Current().ordering();
  const uint32_t copies = ordering.Signal(kMte2)[kMte2];
  const auto [earlier, is_new] = results_.insert({c.byte, copies});
  if (!is_new && copies > earlier->second) {
    ordering.RequireFinished({kMte2, copies}, {"IterateAll", site, kScalar, 0, {}}, "its earlier result");
  }
  earlier->second = copies;
}

// Sums are float32. The vendor does not document their order; here each 16 products are summed first.
void Cube::Compute(const GlobalOperand& a, const GlobalOperand& b, const GlobalOperand& c) const {
  GlobalMemory& memory = Core::Current().grid().memory();
  const auto widened = [&](const GlobalOperand& matrix) {
    std::vector<float> values(matrix.rows * k_);
    const uint8_t* start = memory.data(matrix.start.byte);
    for (int64_t row = 0; row < matrix.rows; ++row) {
      for (int64_t i = 0; i < k_; ++i)
        values[row * k_ + i] = read_(start + row * matrix.pitch + i * element_bytes_);
    }
    return values;
  };
  const std::vector<float> left = widened(a), right = widened(b);
  uint8_t* out = memory.data(c.start.byte);
  for (int64_t row = 0; row < a.rows; ++row) {
    for (int64_t column = 0; column < b.rows; ++column) {
      const float *x = &left[row * k_], *w = &right[column * k_];
      float sum = 0;
      for (int64_t first = 0; first < k_; first += kFractal) {
        float part = 0;
        for (int64_t i = first; i < std::min(first + kFractal, k_); ++i) part += x[i] * w[i];
        sum += part;
      }
      std::memcpy(out + row * c.pitch + column * kWide, &sum, kWide);
    }
  }
}

}  // namespace mco::emulator
