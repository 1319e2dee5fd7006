"""A fine-tuning run, from the checks on its input to the saved model. `args` are the command's flags."""

import argparse
import contextlib
import functools
import math
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import mindspore as ms
import numpy as np

from .. import __version__
from ..llama import LlamaForCausalLM
from . import devices, memory, models, output_folder, state
from .data import dataset, first_states
from .data.labelling import Labeller
from .log import Log
from .output_folder import Run
from .parallel import trainer_for
from .trainer import Trainer, schedule

IDENTITY = ("--length", "--batch", "--accumulate", "--lora", "--lora-alpha", "--lora-targets", "--seed")
SCHEDULE = ("--learning-rate", "--warmup", "--clip", "--precision")


class Job:
    def __init__(self, args: argparse.Namespace) -> None:
        if args.own_process and not devices.on_npu():  # MindSpore's queues would spin beside the kernels
            os.environ.setdefault("MS_DEV_HOST_BLOCKING_RUN", "1")
        args.precision = devices.precision(args.precision)
        self.args, self.sources = args, dataset.read(args)
        self.folder = output_folder.OutputFolder(args.output, args.resume, args.overwrite)
        self.checkpoint = models.Checkpoint(args.model)
        args.length = self.checkpoint.row_length(args.length)
        # A run goes on by the rules that it began with. Those of format 1 merged a stored adapter.
        self.format, adapter = self.folder.format(), self.checkpoint.adapter_options
        self.merges_first = adapter is not None and self.format == 1
        models.settle_lora(args, None if self.merges_first else adapter)
        self.workers = devices.Workers(args.tensor_parallel, lora=bool(args.lora))
        self.leads = self.workers.rank == 0  # and so reports and saves
        self.log: Log | None = None

    def run(self) -> None:
        args = self.args
        with contextlib.ExitStack() as stack:
            if not self.leads:
                stack.enter_context(contextlib.redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
            data = self._read_data()
            self._report_memory()
            dtype = devices.frozen_dtype(args.precision) if args.lora else ms.float32
            model, base = models.load(args, dtype, self.merges_first)
            run = self._describe(data, base)
            if self.leads:
                stack.enter_context(self.folder.locked())
            done = self.workers.largest(self.folder.steps_done(run))
            trainer = self._trainer(model, run.steps, done)
            if self.leads:
                self.folder.begin(run, done)
                self.log = Log(args.output, done, self._settings(run))
            done = self._train(trainer, run, done)
            if self.log:
                if done == run.steps:
                    self._save(model, base)
                self.log.plot()
            if done < run.steps:
                sys.exit(f"stopped after step {done}: add --resume to go on")

    def _read_data(self) -> dict[str, str]:
        """Gives what a state notes of it."""
        args, first = self.args, first_states.CHECKSUM in self.folder.earlier and self.args.resume
        self.started = self.workers.agreed_time(self.folder.started())
        length = math.inf if first else args.length
        labeller = Labeller(self.checkpoint.tokenizer(), self.started, length, as_served=self.format > 1)
        self.stops = labeller.stops
        if first:
            (self.rows, self.held), notes = first_states.rows(args, self.sources, labeller)
            return notes
        self.rows, self.held = dataset.rows(args, self.sources, labeller)
        return {"the checksum of the rows": self.rows.checksum()}

    def _report_memory(self) -> None:
        args = self.args
        data = self.rows.nbytes + (self.held.nbytes if args.validation else 0)
        plan = memory.Plan(
            self.checkpoint.config,
            length=self.rows.width,
            batch=args.batch,
            accumulate=args.accumulate,
            lora=args.lora,
            recompute=args.recompute,
            on_npu=devices.on_npu(),
            width=2 if args.precision == "bfloat16" else 4,
            workers=self.workers.count,
            tensor=self.workers.tensor,
            data=data,
            program=max(devices.resident() - data, 0),
        )
        print(memory.report(plan, devices.memory()), flush=True)

    def _describe(self, data: dict[str, str], base: str) -> Run:
        args = self.args
        identity, changeable = (
            {flag: vars(args)[flag[2:].replace("-", "_")] for flag in flags} for flags in (IDENTITY, SCHEDULE)
        )
        identity |= {"the number of data-parallel workers": self.workers.data}
        identity |= {"the checksum of the base model": base, **data}
        self.step_rows = args.batch * args.accumulate * self.workers.data
        self.epoch_steps = math.ceil(len(self.rows) / self.step_rows)
        return Run(
            identity, changeable, args.steps or args.epochs * self.epoch_steps, self.started, self.format
        )

    def _settings(self, run: Run) -> dict[str, Any]:
        flags = {name: x for name, x in vars(self.args).items() if name not in ("command", "own_process")}
        return flags | {
            "steps": run.steps,
            "epochs": round(run.steps / self.epoch_steps, 3),
            "started": run.started.isoformat(timespec="minutes"),
            "device": ms.get_context("device_target"),
            "workers": self.workers.count,
            "versions": {"ms_custom_ops": __version__, "mindspore": ms.__version__},
        }

    def _trainer(self, model: LlamaForCausalLM, steps: int, done: int) -> Trainer:
        args = self.args
        if args.precision == "bfloat16":
            model.to_float(ms.bfloat16)
        if args.recompute:
            for block in model.model.layers:
                block.recompute()
        self.rates = schedule(args.learning_rate, steps, args.warmup)
        trainer = trainer_for(self.workers)(model, self.workers, self.rates, args)
        if done:
            trainer.restore(functools.partial(state.read, self.folder.state), done)
            print(f"resuming after step {done}")
        return trainer

    def _train(self, trainer: Trainer, run: Run, done: int) -> int:
        """Gives the steps that are done, which are fewer than all after Ctrl-C."""
        self._validate(trainer, done)
        with stop_requests() as requests:
            for step, numbers in zip(range(done + 1, run.steps + 1), self._order(done), strict=False):
                self._step(trainer, step, run.steps, numbers)
                stop = self.workers.largest(len(requests))
                if stop or step == run.steps or step % self.args.save_every == 0:
                    arrays = self.workers.collect(trainer.state(), trainer.layouts())
                    if self.leads:
                        self.folder.save_state(run, step, arrays)
                    del arrays
                    if self.workers.largest(len(requests)):
                        return step
                    self._validate(trainer, step)
        return run.steps

    def _order(self, done: int) -> Iterator[np.ndarray]:
        """The rows of each later step."""
        epoch, first = divmod(done, self.epoch_steps)
        while True:
            order = np.random.default_rng([self.args.seed, epoch]).permutation(len(self.rows))
            for index in range(first, self.epoch_steps):
                yield order[index * self.step_rows :][: self.step_rows]
            epoch, first = epoch + 1, 0

    def _step(self, trainer: Trainer, step: int, steps: int, numbers: np.ndarray) -> None:
        start, rate = time.perf_counter(), self.rates[step - 1]
        loss, norm = trainer.step(self.rows[numbers])
        seconds = time.perf_counter() - start
        figures = f"loss {loss:.4f}, gradient norm {norm:.3f}, rate {rate:.2e}, {seconds:.1f} s"
        print(f"step {step}/{steps}: {figures}", flush=True)
        if self.log:
            speed = round(self.rows.tokens_in(numbers) / seconds, 2)
            self.log.step(step, loss=loss, learning_rate=rate, grad_norm=norm, tokens_per_second=speed)

    def _validate(self, trainer: Trainer, step: int) -> None:
        if len(self.held):
            print(f"validation loss {(loss := trainer.evaluate(self.held)):.4f}", flush=True)
            if self.log:
                self.log.validation(step, loss)

    def _save(self, model: LlamaForCausalLM, base: str) -> None:
        args = self.args
        if devices.on_npu():  # the model in hand may be split, or rounded
            model, found = models.load(args, ms.float32, self.merges_first)
            if found != base:
                raise ValueError(f"{args.model} changed during the run: put it back, and add --resume")
            for weight in model.trainable_params():
                weight.set_data(ms.Tensor(state.read(self.folder.state, weight.name)))
        if learnt := sorted(
            self.stops - set(model.stop_tokens)
        ):  # a base model has only now learnt to end a turn
            model.stop_tokens = [*model.stop_tokens, *learnt]
        with self.folder.replacing_model():
            if args.save_adapter:
                model.save_adapter(args.output)
            else:
                if args.lora:
                    model.merge_lora()
                model.save_pretrained(args.output, dtype=args.dtype)
        print(f"saved to {args.output}")


@contextlib.contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM, so that the step in hand ends and is saved."""
    received: list[int] = []
    kinds = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(kind, lambda number, _: received.append(number)) for kind in kinds]
    try:
        yield received
    finally:
        for kind, handler in zip(kinds, earlier, strict=True):
            signal.signal(kind, handler or signal.SIG_DFL)
