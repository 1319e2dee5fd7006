// The same header, where later releases of CANN keep it.
#include "../../log/log.h"
