// Reports to the user of CANN. The macros that call this one also log the error.
#pragma once

#define REPORT_INNER_ERR_MSG(...) (void)0
