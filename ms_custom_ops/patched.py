"""Runs a mindformers job with every model that it builds patched.

    python -m ms_custom_ops.patched run_mindformer.py --config job.yaml

The script and its YAML file stay as they are. This also imports the package before MindSpore starts its device.
"""

import argparse
import runpy
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

SWITCHES = ("rope", "swiglu", "rms_norm", "attention", "router", "loss")


def patch_when_built(switches: dict[str, Any]) -> list[Any]:
    """Returns a list that gains the models' reports.

    Both of mindformers' trainers get their models from its registry. For a pipeline, the PyNative one then drops
    that model and builds a new one for each stage.
    """
    import mindformers
    from mindformers.tools.logger import logger
    from mindformers.tools.register import MindFormerModuleType, MindFormerRegister

    from .patching import patch
    from .patching.mindformers.table import PYNATIVE, RELEASES

    build, reports = MindFormerRegister.get_instance_from_cfg, []

    def patch_and_log(model: Any) -> None:
        reports.append(patch(model, **switches))
        logger.info("ms_custom_ops: %s", reports[-1])

    def build_and_patch(
        cfg: Any, module_type: str = MindFormerModuleType.TOOLS, default_args: Any = None
    ) -> Any:
        built = build(cfg, module_type, default_args)
        if module_type == MindFormerModuleType.MODELS:
            patch_and_log(built)
        return built

    MindFormerRegister.get_instance_from_cfg = staticmethod(build_and_patch)
    if mindformers.__version__ in RELEASES[PYNATIVE]:
        _with_each_stage(patch_and_log)
    return reports


def _with_each_stage(function: Callable[[Any], None]) -> None:
    from mindformers.pynative.distributed.pipeline_parallel import StageModelBuilder

    build = StageModelBuilder.build_stages

    def build_stages(*args: Any, **kwargs: Any) -> Any:
        stages, models = build(*args, **kwargs)
        for model in models:
            function(model)
        return stages, models

    StageModelBuilder.build_stages = build_stages


def main() -> None:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__package__}.patched", description=__doc__.splitlines()[0]
    )
    parser.add_argument(
        "--without", action="append", default=[], choices=SWITCHES, help="a switch to turn off"
    )
    parser.add_argument("script", type=Path, help="such as run_mindformer.py")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    args = parser.parse_args()
    if not args.script.is_file():
        parser.error(f"there is no script {args.script}")

    # As Python does for a script. A checkout of mindformers has its package beside run_mindformer.py.
    sys.path[0], sys.argv = str(args.script.resolve().parent), [str(args.script), *args.arguments]
    reports = patch_when_built(dict.fromkeys(args.without, False))
    runpy.run_path(str(args.script), run_name="__main__")
    if not reports:
        warnings.warn(f"{args.script} built no model from a config, so nothing was patched", stacklevel=1)


if __name__ == "__main__":
    main()
