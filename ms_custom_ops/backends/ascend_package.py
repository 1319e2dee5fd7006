"""Where the CANN operator package is installed, and what it holds."""

import functools
import hashlib
import os
from pathlib import Path

from . import library

VENDOR = "ms_custom_ops"
SOCS = ("ascend910b", "ascend910_93")  # Atlas A2 and A3, as CANN names their families
SOURCES = library.NATIVE_DIR / "src"
TBE = "op_impl/ai_core/tbe"  # inside a package
ACLNN_LIBRARY = "op_api/lib/libcust_opapi.so"
SEARCH_PATH = "ASCEND_CUSTOM_OPP_PATH"


def home() -> Path:
    """The user's folder for builds and installed packages."""
    if chosen := os.environ.get("MS_CUSTOM_OPS_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")) / VENDOR


@functools.cache
def fingerprint(sources: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(path for path in sources.rglob("*") if path.is_file()):
        digest.update(f"{file.relative_to(sources)}\0".encode() + file.read_bytes())
    return digest.hexdigest()[:16]


def installed_dir() -> Path:
    """Holds one link to a package per version of the sources, so that environments can share a home."""
    return home() / "installed"


def location() -> Path:
    """The package built from this library's sources. It may not exist."""
    return installed_dir() / fingerprint(SOURCES)


def ops_info(package: Path, soc: str) -> Path:
    """The file in which MindSpore looks an operator up."""
    return package / TBE / "config" / soc / f"aic-{soc}-ops-info.json"


def announce() -> None:
    """Puts the package on MindSpore's and CANN's search path, which they read when the device starts."""
    if os.path.isdir(installed_dir()) and os.path.isdir(location()) and not is_announced():
        entries = [str(location()), os.environ.get(SEARCH_PATH)]
        os.environ[SEARCH_PATH] = ":".join(filter(None, entries))


def is_announced() -> bool:
    return str(location()) in os.environ.get(SEARCH_PATH, "").split(":")
