"""`ms-custom-ops build-ascend`: compiles the Ascend C operators with CANN and installs them for this user."""

import argparse
import contextlib
import fcntl
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

from . import ascend_package as package
from . import eager_build

CANN_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
CANN_FOLDERS = (
    "~/Ascend/cann",
    "~/Ascend/ascend-toolkit/latest",
    "/usr/local/Ascend/cann",
    "/usr/local/Ascend/ascend-toolkit/latest",
)
# Inside CANN. Recent releases have CMake modules; older ones have only a template to copy.
CMAKE_MODULES = "compiler/tikcpp/ascendc_kernel_cmake/fwk_modules"
TEMPLATES = "tools/op_project_templates/ascendc"
TEMPLATE_IMPORTS = ("attr", "cloudpickle", "decorator", "ml_dtypes", "sympy", "tornado")  # of its compiler


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--soc",
        nargs="+",
        type=soc_family,
        default=list(package.SOCS),
        help=f"chips to build for, by family or as Ascend910B3 (default: {' '.join(package.SOCS)})",
    )
    parser.add_argument("--cann", type=Path, help="CANN's folder (default: $ASCEND_HOME_PATH, else searched)")
    parser.add_argument(
        "--dry-run", action="store_true", help="only write the project and print the commands"
    )


def run(args: argparse.Namespace) -> int:
    home = package.home()
    if not re.fullmatch(r"[\w/.@-]+", str(home), re.ASCII):
        raise ValueError(
            f"CANN's build scripts cannot work in '{home}', because they do not quote paths. "
            "Set MS_CUSTOM_OPS_HOME to a path of letters, digits and _/.@- only."
        )
    home.mkdir(parents=True, exist_ok=True)
    socs = list(dict.fromkeys(args.soc))
    with open(home / "build.lock", "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RuntimeError(f"another build-ascend is running in {home}") from None
        if args.dry_run:
            rehearse(args.cann, socs, home / "dry-run")
        else:
            build_with_log(args.cann, socs, home)
            build_eager_module()
    return 0


def soc_family(name: str) -> str:
    chip = "ascend" + name.lower().removeprefix("ascend")
    for family in package.SOCS:
        if chip.startswith(family):
            return family
    raise argparse.ArgumentTypeError(f"the kernels are for {' and '.join(package.SOCS)}, not {name}")


def find_cann(chosen: Path | None) -> Path:
    """A folder that the user names, by option or variable, is the only one tried."""
    named = [str(folder) for folder in (chosen, *map(os.environ.get, CANN_VARIABLES)) if folder]
    folders = [Path(os.path.expanduser(folder)).absolute() for folder in named[:1] or CANN_FOLDERS]
    for folder in folders:
        if (folder / CMAKE_MODULES).is_dir() or (folder / TEMPLATES / "customize").is_dir():
            return folder
    raise RuntimeError(
        f"found no CANN toolkit in {', '.join(map(str, folders))}. "
        "Install the CANN release that your MindSpore asks for, then source its set_env.sh or pass --cann."
    )


def cann_environment(cann: Path, log: TextIO) -> dict[str, str]:
    """Our environment as CANN's set_env.sh leaves it, which puts its compiler and Python tools in reach."""
    environment = dict(os.environ)
    script = next(
        (file for file in (cann / "set_env.sh", cann.parent / "set_env.sh") if file.is_file()), None
    )
    if script:
        command = ["bash", "-c", 'source "$0" >&2; env -0', str(script)]
        entries = os.fsdecode(subprocess.run(command, stdout=subprocess.PIPE, stderr=log, check=False).stdout)
        environment.update(re.findall(r"([^\0=]+)=([^\0]*)", entries))
    return environment | {"ASCEND_HOME_PATH": str(cann)}


def require_template_imports() -> None:
    if missing := [name for name in TEMPLATE_IMPORTS if find_spec(name) is None]:
        raise RuntimeError(
            f"this CANN's compiler imports {', '.join(missing)}, which {sys.executable} lacks. "
            "Run `pip install attrs cloudpickle decorator ml-dtypes sympy tornado`."
        )


def with_our_python(environment: dict[str, str], folder: Path) -> dict[str, str]:
    """CANN's scripts run `python3` from PATH, whatever ASCEND_PYTHON_EXECUTABLE says."""
    folder.mkdir()
    (folder / "python3").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "python3").chmod(0o755)
    return environment | {"PATH": f"{folder}:{environment.get('PATH', os.defpath)}"}


def make_removable(folder: Path) -> None:
    """CANN's installer leaves folders read-only, and only root could empty those."""
    for path, _, _ in os.walk(folder):
        os.chmod(path, os.stat(path).st_mode | 0o700)


def remove(folder: Path) -> None:
    if folder.exists():
        make_removable(folder)
        shutil.rmtree(folder)


def copy_into(source: Path, target: Path) -> None:
    """Copies contents but not modes: the source may be read-only, and CANN executes files of the project."""
    for file in source.rglob("*"):
        if file.is_file():
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            copy.chmod(0o755)


def write_project(project: Path, cann: Path | None) -> None:
    """CANN wants every operator in one op_host and one op_kernel folder."""
    common, tiling = package.SOURCES / "op_impl/common", package.SOURCES / "tiling"
    if not common.is_dir():
        raise RuntimeError(f"the Ascend C sources are missing from {package.SOURCES}: reinstall the library.")
    remove(project)
    for family in common.parent.iterdir():
        copy_into(family, project)
    copy_into(tiling, project / "op_host")
    for pattern in ("layout.h", "*_tiling.h"):  # the structs that plans hand to kernels
        for header in list(project.glob(f"op_host/{pattern}")):
            header.rename(project / "op_kernel" / header.name)
    if cann and not (cann / CMAKE_MODULES).is_dir():
        # The template puts op_kernel on op_host's include path, as our own CMakeLists.txt do.
        copy_into(cann / TEMPLATES / "customize", project)
        copy_into(cann / TEMPLATES / "common/util", project / "cmake/util")


def build_commands(project: Path, cann: Path, socs: list[str]) -> dict[str, list[str]]:
    """The steps, by name. The template's build.sh runs the same ones, but carries on after a failure."""
    output = str(project / "build_out")
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": output,
        "ASCEND_CANN_PACKAGE_PATH": cann,
        "ASCEND_COMPUTE_UNIT": ";".join(socs),
        "ASCEND_PYTHON_EXECUTABLE": sys.executable,
        "ENABLE_BINARY_PACKAGE": True,
        "ENABLE_SOURCE_PACKAGE": True,
        "vendor_name": package.VENDOR,
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    make = ["cmake", "--build", output, "-j", str(len(os.sched_getaffinity(0))), "--target"]
    return {
        "configuring": ["cmake", "-G", "Unix Makefiles", "-S", str(project), "-B", output, *options],
        "compiling the kernels": [*make, "binary"],
        "packaging": [*make, "package"],
    }


def rehearse(chosen_cann: Path | None, socs: list[str], project: Path) -> None:
    try:
        cann = find_cann(chosen_cann)
    except RuntimeError as error:
        print(f"# Note: {error}\n# The project below is laid out for CANN 9.")
        cann = None
    write_project(project, cann)
    print(f"# Wrote {project}. A build runs, in the environment of CANN's set_env.sh:")
    for command in build_commands(project, cann or Path("/usr/local/Ascend/cann"), socs).values():
        print(shlex.join(command))
    print(f"bash {project}/build_out/custom_opp_*.run --install-path={package.home()}/packages/NEW")
    print(f"# and then links {package.location()} to the new package.")


def build_with_log(chosen_cann: Path | None, socs: list[str], home: Path) -> None:
    with open(home / "build.log", "w", buffering=1) as log:
        try:
            build(find_cann(chosen_cann), socs, home, log)
        except (RuntimeError, OSError) as error:
            print(*first_errors(Path(log.name)), sep="\n", file=sys.stderr)
            print(error, file=log)
            raise RuntimeError(
                f"{str(error).rstrip('.')}. Nothing was installed or removed. The log is {log.name}"
            ) from error
    print(f"Installed {package.location()} for {', '.join(socs)}. Importing ms_custom_ops now finds it.")


def first_errors(log: Path, most: int = 30) -> list[str]:
    """The log's lines that name an error, or else its end. Parallel jobs go on long after the first one."""
    lines = log.read_text(errors="replace").splitlines()
    return [line for line in lines if re.search(r"\berror\b", line, re.IGNORECASE)][:most] or lines[-most:]


def build_eager_module() -> None:
    """So that a job's first eager call need not. Graphs do not use it."""
    try:
        eager_build.build()
    except (RuntimeError, OSError) as error:
        print(f"Warning: the module for eager calls was not built: {error}", file=sys.stderr)


def build(cann: Path, socs: list[str], home: Path, log: TextIO) -> None:
    project = home / "project"
    if not (cann / CMAKE_MODULES).is_dir():
        require_template_imports()
    write_project(project, cann)
    environment = with_our_python(cann_environment(cann, log), project / "bin")
    print(f"Building with {cann}, logging to {log.name}")

    def step(name: str, command: list[str]) -> None:
        print(f"  {name} ...", flush=True)
        print("$", shlex.join(command), file=log)
        if shutil.which(command[0], path=environment.get("PATH")) is None:
            raise RuntimeError(f"{name} needs {command[0]}, which is not on PATH")
        status = subprocess.call(
            command, cwd=project, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        if status != 0:
            raise RuntimeError(f"{name} failed with status {status}")

    for name, command in build_commands(project, cann, socs).items():
        step(name, command)
    installer = next(project.glob("build_out/*.run"), None)
    if installer is None:
        raise RuntimeError(f"packaging left no .run file in {project}/build_out")

    (home / "packages").mkdir(exist_ok=True)
    target = Path(tempfile.mkdtemp(dir=home / "packages", prefix=package.location().name + "-"))
    try:
        target.chmod(home.stat().st_mode)
        step("installing", ["bash", str(installer), f"--install-path={target}"])
        make_removable(target)
        built = target / "vendors" / package.VENDOR
        check_complete(built, socs, [kernel.stem for kernel in project.glob("op_kernel/mco_*.cpp")])
    except BaseException:
        remove(target)
        raise
    activate(built, target)


def check_complete(built: Path, socs: list[str], kernels: list[str]) -> None:
    """Some of CANN's scripts report a failure only in their output, and leave a package with holes."""
    needed = [package.ACLNN_LIBRARY, *(f"op_api/include/aclnn_{kernel}.h" for kernel in kernels)]
    for soc in socs:
        needed.append(str(package.ops_info(Path(), soc)))
        needed += [f"{package.TBE}/kernel/{soc}/{kernel}/*.o" for kernel in kernels]
    missing = [pattern for pattern in needed if not any(built.glob(pattern))]
    if missing:
        raise RuntimeError(f"the built package lacks {len(missing)} of its files, such as {missing[0]}")


def activate(built: Path, target: Path) -> None:
    """Swaps the link in one step, then removes earlier builds of the same sources."""
    link = package.location()
    link.parent.mkdir(exist_ok=True)
    staged = target / "link"
    staged.symlink_to(os.path.relpath(built, link.parent))
    staged.replace(link)
    for earlier in target.parent.glob(link.name + "-*"):
        if earlier != target:
            with contextlib.suppress(OSError):  # the new package is in use already
                remove(earlier)
