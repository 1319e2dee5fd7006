// Turns a crash in a kernel's own C++, such as a division by zero, into a Fault.
#pragma once

#include <functional>

namespace mco::emulator {

// The Fault names no line of source. In its place stands "code at A B ...:0": the offsets in this library
// of the crashing instruction and its callers, in hexadecimal. Only one launch at a time may be inside.
void CatchCrashes(const std::function<void()>& kernel);

}  // namespace mco::emulator
