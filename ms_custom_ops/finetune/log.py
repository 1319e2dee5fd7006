"""What a run leaves to be looked at: its settings, a line for each step and validation, and a plot."""

import importlib.util
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LOG, SETTINGS, PLOT = FILES = "log.jsonl", "settings.json", "loss.png"


class Log:
    """It goes on after step `done`. What a crashed run wrote beyond that is dropped, as those steps run again."""

    def __init__(self, folder: Path, done: int, settings: dict[str, Any]) -> None:
        self.folder, self.path = folder, folder / LOG
        self.validated: int | None = None  # the last step that has a validation loss
        self.path.touch()
        size = 0
        for line, entry in self._entries():
            if not done or entry["step"] > done:
                break
            size += len(line)
            self.validated = entry["step"] if "validation_loss" in entry else self.validated
        with self.path.open("r+b") as file:
            file.truncate(size)
        (folder / PLOT).unlink(missing_ok=True)
        text = json.dumps(settings, indent=2, ensure_ascii=False, default=str)
        (folder / SETTINGS).write_text(text + "\n", "utf-8", "backslashreplace")

    def step(self, step: int, **figures: float) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"step": step, **figures}) + "\n")

    def validation(self, step: int, loss: float) -> None:
        if step != self.validated:
            self.step(step, validation_loss=loss)
            self.validated = step

    def plot(self) -> None:
        """If matplotlib is installed."""
        if not importlib.util.find_spec("matplotlib"):
            return
        from matplotlib.figure import Figure

        axes = (figure := Figure(figsize=(7, 4), layout="constrained")).subplots()
        for key, label, style in (("loss", "training", "-"), ("validation_loss", "validation", "o-")):
            if points := {entry["step"]: entry[key] for _, entry in self._entries() if key in entry}:
                axes.plot(list(points), list(points.values()), style, label=label, linewidth=1, markersize=4)
                axes.legend(loc="upper right")
        axes.set(xlabel="step", ylabel="loss")
        axes.locator_params(axis="x", integer=True)
        figure.savefig(self.folder / PLOT, dpi=120)

    def _entries(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """Up to a line that a crash has torn."""
        with self.path.open("rb") as file:
            for line in file:
                try:
                    entry = json.loads(line)
                except ValueError:
                    return
                if not (line.endswith(b"\n") and isinstance(entry, dict) and "step" in entry):
                    return
                yield line, entry
