"""A run's folder: whose state it holds, and whether the model in it may be replaced."""

import contextlib
import fcntl
import hashlib
import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import log, state
from .state import Notes

STATE = "training.state"
CLAIM = (
    "training.json"  # the checksum of the model that this run may replace; absent while the run replaces it
)
LOCK = "training.lock"
# Of a state. 1 tokenised each conversation as one text, and trained a stored adapter by merging it first.
FORMAT = 2

_MODEL_FILES = ("config.json", "adapter_config.json", "*.safetensors", "*model*.bin", ".saved/*")


class Run(NamedTuple):
    identity: Notes  # what is trained: a state that differs in any of this is another run's
    schedule: Notes  # what may change between a stop and --resume
    steps: int
    started: datetime  # the local time where it began, for a template that prints the date
    format: int


def require_no_model(folder: Path) -> None:
    if _model_files(folder):
        raise FileExistsError(f"{folder} holds a model: choose another --output, or pass --overwrite")


class OutputFolder:
    """`earlier` has the notes of the state that is there, if any."""

    def __init__(self, path: Path, resume: bool, overwrite: bool) -> None:
        self.path, self.state, self.resume, self.overwrite = path, path / STATE, resume, overwrite
        if resume and not self.state.exists():
            raise FileNotFoundError(f"there is no {self.state} to resume from")
        self.earlier = state.read_notes(self.state)
        if not self.earlier and not overwrite:
            require_no_model(path)
            if not (path / CLAIM).exists() and (others := [x for x in log.FILES if (path / x).exists()]):
                raise FileExistsError(
                    f"{path} holds a {others[0]} of no run: choose another --output, or pass --overwrite"
                )
        self._may_go_on = resume or (not overwrite and self.earlier.get("step"))

    def started(self) -> datetime:
        """When the run began that this one may turn out to continue; else now."""
        if not self._may_go_on:
            return datetime.now()
        if "local time" in self.earlier:
            return datetime.fromisoformat(self.earlier["local time"])
        return datetime.fromtimestamp(self.earlier.get("started", self.state.stat().st_mtime))

    def format(self) -> int:
        """Of that run."""
        return self.earlier.get("format", 1) if self._may_go_on else FORMAT

    def steps_done(self, run: Run) -> int:
        """Refuses to take another run's state, and to replace anything trained that the user did not give up."""
        self.earlier = state.read_notes(self.state)  # again, now that no other run can write it
        done = self._own_steps(run)
        self._replaceable = _model_checksum(self.path)
        if not self.overwrite and (done is None or not self._claims(self._replaceable)):
            require_no_model(self.path)
        return done or 0

    def _own_steps(self, run: Run) -> int | None:
        """None if the state is to be replaced."""
        if not self.earlier:
            return None
        done, steps = self.earlier["step"], self.earlier["steps"]
        other = self._difference(run.identity)
        changed = other or self._difference(run.schedule)
        if self.resume:
            if other:
                raise ValueError(f"cannot resume: {other}")
            if changed and done >= min(steps, run.steps):
                raise ValueError(f"cannot resume a run that has ended: {changed}")
            if done > run.steps:
                raise ValueError(
                    f"cannot resume: {done} steps are done, and now there are {run.steps} in all"
                )
            return done
        changed = changed or self._difference({"steps": run.steps})
        if not changed and (self.overwrite or done in (0, steps)):
            return done  # to start again would only give the same weights
        if self.overwrite or not done:
            return None
        if changed:
            raise FileExistsError(
                f"{self.state} holds {'an unfinished' if done < steps else 'another'} run ({changed}): "
                "choose another --output, or pass --overwrite"
            )
        raise FileExistsError(f"{self.state} holds an unfinished run: pass --resume to go on")

    def _difference(self, settings: Notes) -> str | None:
        for name, value in settings.items():
            # An older state notes fewer things, and only --resume vouches for the others.
            if (before := self.earlier.get(name, value if self.resume else "not noted")) != value:
                return f"{name} was {before}, and is now {value}"
        return None

    def _claims(self, checksum: str | None) -> bool:
        try:
            return json.loads((self.path / CLAIM).read_text())["model"] == checksum
        except FileNotFoundError:  # it was stopped while it saved its model
            return self.earlier["step"] >= self.earlier["steps"]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """For the one process that writes."""
        self.path.mkdir(parents=True, exist_ok=True)
        with (self.path / LOCK).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileExistsError(f"another run is training into {self.path}") from None
            except OSError:  # not every network file system can lock
                pass
            try:
                state.remove_partial(self.state)
                yield
            finally:
                (self.path / LOCK).unlink(missing_ok=True)

    def begin(self, run: Run, done: int) -> None:
        """From here on the folder is this run's, so a --resume before its first save cannot find another's."""
        self._claim(self._replaceable)
        if not done:
            self.save_state(run, 0, {})

    def save_state(self, run: Run, step: int, arrays: dict[str, np.ndarray]) -> None:
        progress = {
            "step": step,
            "steps": run.steps,
            "local time": run.started.isoformat(),
            "format": run.format,
        }
        state.write(self.state, {**run.identity, **run.schedule, **progress}, arrays)

    @contextlib.contextmanager
    def replacing_model(self) -> Iterator[None]:
        if _model_checksum(self.path) not in (None, self._replaceable):
            raise FileExistsError(
                f"another model was put into {self.path} during the run: to replace it, add --resume --overwrite"
            )
        (self.path / CLAIM).unlink()
        yield
        self._claim(_model_checksum(self.path))

    def _claim(self, checksum: str | None) -> None:
        partial = self.path / (CLAIM + ".saving")
        partial.write_text(json.dumps({"model": checksum}) + "\n")
        partial.replace(self.path / CLAIM)


def _model_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in _MODEL_FILES for path in folder.glob(pattern) if path.is_file())


def _model_checksum(folder: Path) -> str | None:
    digest, paths = hashlib.sha256(), _model_files(folder)
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                digest.update(block)
    return digest.hexdigest() if paths else None
