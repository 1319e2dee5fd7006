// MindSpore's shim includes this for the integer types.
#include <cstdint>
