"""A stand-in for CANN, over which MindSpore's real Ascend plugin runs on any machine.

    python -m tests.ascend.stand_in FOLDER && . FOLDER/cann/set_env.sh

In MindSpore's process, the C++ files play CANN's libraries. They pass each launch to a
second process, device.py, which shares the "device" memory and so never needs MindSpore's GIL.
There, kernels.py runs our operators, and the modules in built_in compute CANN's own.
With STAND_IN_IDLE=1 there is no second process, and launches do nothing: that times the host.
"""
