// Lets a file that also holds its host program compile. That program never runs: Python launches the kernel.
#pragma once

using aclError = int;
using aclrtContext = void*;
using aclrtStream = void*;

enum {
  ACL_SUCCESS,
  ACL_ERROR_NONE = ACL_SUCCESS,
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY,
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE,
};

// None of these is defined. The linker drops their callers, which the kernel does not reach.
aclError aclInit(...), aclFinalize(...), aclrtSetDevice(...), aclrtResetDevice(...), aclrtCreateContext(...),
    aclrtDestroyContext(...), aclrtCreateStream(...), aclrtSynchronizeStream(...), aclrtDestroyStream(...),
    aclrtSynchronizeDevice(...), aclrtMalloc(...), aclrtFree(...), aclrtMallocHost(...), aclrtFreeHost(...),
    aclrtMemcpy(...), aclrtMemset(...);
const char* aclGetRecentErrMsg();
