#include "op_impl/emulator/host/crash.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <signal.h>

#include <array>
#include <atomic>

#include "op_impl/emulator/fault.h"

namespace mco::emulator {
namespace {

// A compiler that sees a certain crash puts a trap in its place.
constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};

std::array<struct sigaction, kSignals.size()> usual;
std::array<void*, 32> frames;
int frame_count;
thread_local sigjmp_buf* landing = nullptr;

void RestoreHandlers() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &usual[i], nullptr);
}

void OnSignal(int signal) {
  if (!landing) return RestoreHandlers();  // another thread's crash, which now happens again as usual
  frame_count = backtrace(frames.data(), frames.size());
  siglongjmp(*landing, signal);
}

// After a SyncAll each core has a thread, and one of these.
class Guard {
 public:
  explicit Guard(sigjmp_buf& here) {
    struct sigaction action{};
    action.sa_handler = OnSignal;
    if (count_++ == 0) {
      for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &usual[i]);
    }
    landing = &here;
  }

  ~Guard() {
    landing = nullptr;
    if (--count_ == 0) RestoreHandlers();
  }

 private:
  static inline std::atomic<int> count_ = 0;
};

std::string OffsetsOfFrames() {
  Dl_info own, other;
  dladdr(&frame_count, &own);
  std::ostringstream text;
  text << "code at" << std::hex;
  for (int i = 0; i < frame_count; ++i) {
    if (!dladdr(frames[i], &other) || other.dli_fbase != own.dli_fbase) continue;
    text << ' ' << static_cast<char*>(frames[i]) - static_cast<char*>(own.dli_fbase);
  }
  return text.str();
}

}  // namespace

void CatchCrashes(const std::function<void()>& kernel) {
  sigjmp_buf here;
  const Guard guard(here);
  const int signal = sigsetjmp(here, true);
  if (signal == 0) return kernel();
  const std::string where = OffsetsOfFrames();
  if (signal == SIGFPE) Fail({where.c_str(), 0}, Rule::kRange, "an integer is divided by zero");
  if (signal == SIGILL || signal == SIGTRAP)
    Fail({where.c_str(), 0}, Rule::kRange, "this line's behaviour is undefined");
  Fail({where.c_str(), 0}, Rule::kBounds,
       "a pointer leads nowhere. A bare pointer is emulated only for reading a read-only array or a struct; "
       "use a tensor's GetValue and SetValue");
}

}  // namespace mco::emulator
