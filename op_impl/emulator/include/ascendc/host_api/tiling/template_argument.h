// These macros list the instances of a templated entry for CANN to build. Here the caller names one.
#pragma once

#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
