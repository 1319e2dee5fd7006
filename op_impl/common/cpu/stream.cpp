#include "op_impl/common/cpu/stream.h"

#include "op_impl/common/aot/operator.h"
#include "op_impl/common/cpu/parallel.h"

// `data` holds `reads` inputs, then `writes` outputs, of `count` floats each. All are whole cache lines.
MCO_EXPORT int mco_cpu_stream(int reads, int writes, float* const* data, int64_t count) {
  return mco::ReportErrors([&] {
    const int64_t bytes = (reads + writes) * sizeof(float);
    const mco::StreamArgs args{reads, writes, data, data + reads, count * bytes >= mco::kStreamingBytes};
    mco::ParallelRanges(count, bytes, mco::kPageElements, [&](auto isa, int64_t begin, int64_t end) {
      mco::StreamRange<isa>(args, begin, end);
    });
  });
}
