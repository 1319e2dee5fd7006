"""Stands in for `mstype` in mindformers' graph attention, so that float32 stays float32 there.

It would cast q, k and v to float16. One last bit of a norm's result can then move a tiny model's loss by 1e-4.
"""

import mindspore as ms

float16, bfloat16, uint8 = ms.float32, ms.bfloat16, ms.uint8
