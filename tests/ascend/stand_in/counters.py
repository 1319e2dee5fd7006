"""What this process has asked of the stand-in so far. MindSpore launches from a queue, so drain that first."""

import ctypes

NAMES = (
    "plans",  # calls of a GetWorkspaceSize function
    "launches",  # of aclnn operators
    "aclop_launches",
    "waits",  # for a stream, an event or the device, and copies to the host
)


def read():
    library = ctypes.CDLL("libascendcl.so")
    return {name: ctypes.c_int64.in_dll(library, "stand_in_" + name).value for name in NAMES}
