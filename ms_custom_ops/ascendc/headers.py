"""CANN's headers whose contents the emulator has elsewhere.

A kernel starts with all of kernel_operator.h, and a file of op_host with all of cann.h. So these can be empty.
"""

from pathlib import Path

_MATH = (
    "acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum erf erfc exp floor frac log power round "
    "sign sin sinh tan tanh trunc xor"
)
_FOLDERS = {
    # Of kernels
    ".": "kernel_utils kernel_common kernel_tensor kernel_tpipe kernel_type kernel_log kernel_event "
    "kernel_operator_intf kernel_basic_intf kernel_vec_intf",
    "basic_api": "kernel_basic_intf kernel_vec_intf kernel_operator_list_tensor_intf",
    "impl/dav_c220": "kernel_operator_reg_others_impl",
    "lib/math": " ".join(f"{name} kernel_operator_{name}_intf" for name in _MATH.split()),
    "lib/activation": "gelu sigmoid silu softmax swiglu swish",
    "lib/sigmoid": "kernel_operator_sigmoid_intf",
    "lib/pad": "broadcast",
    "lib/reduce": "mean sum",
    # Of op_host
    "exe_graph/runtime": "infer_datatype_context infer_shape_context infer_shape_range_context kernel_context "
    "kernel_run_context runtime_attrs shape storage_shape tiling_parse_context continuous_vector",
    "runtime": "infer_shape_context storage_shape",
    "graph": "operator ge_error_codes tensor ascend_string",
    "graph/utils": "type_utils",
    "register": "op_def op_def_factory",
    "platform": "platform_ascendc platform_info_def platform_infos_def soc_spec",
    "common/util/error_manager": "error_manager",
    "util": "shape_util platform_util",
    "op_common/op_host/util": "math_util platform_util shape_util",
}


def empty_ones(cache: Path) -> Path:
    """A folder for the end of the include path."""
    root = cache / "include"
    for folder, names in _FOLDERS.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name in names.split():
            (root / folder / f"{name}.h").open("a").close()
    return root
