"""A timing model of the Ascend C kernels. Every figure from here is modelled; none is measured on an NPU."""
