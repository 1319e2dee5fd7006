"""A fine-tuning run, from the checks on its input to the saved model. `args` are fine_tune.py's."""

import argparse
import contextlib
import hashlib
import math
import os
import signal
import sys
import time
from collections.abc import Iterator

import mindspore as ms
import numpy as np

import ms_custom_ops as mco

from ..llama import LlamaConfig, LlamaForCausalLM
from . import dataset, devices, first_states, memory, output_folder, state
from .chat_template import ChatTemplate
from .labelling import Labeller
from .trainer import GraphTrainer, Trainer, schedule

IDENTITY = ("--length", "--batch", "--accumulate", "--lora", "--lora-alpha", "--lora-targets", "--seed")
SCHEDULE = ("--learning-rate", "--warmup", "--clip", "--precision")


class Job:
    def __init__(self, args: argparse.Namespace) -> None:
        ms.set_context(mode=ms.GRAPH_MODE if devices.on_npu() else ms.PYNATIVE_MODE)
        if not devices.on_npu():  # MindSpore's queues would spin on the cores that the kernels need
            os.environ.setdefault("MS_DEV_HOST_BLOCKING_RUN", "1")
        args.precision = args.precision or ("bfloat16" if devices.on_npu() else "float32")
        if args.precision == "bfloat16" and not devices.on_npu():
            raise ValueError("--precision bfloat16 needs an NPU: a CPU computes in float32")
        self.args, self.workers = args, devices.Workers(args.tensor_parallel)
        self.leads = self.workers.rank == 0  # and so reports and saves
        self.folder = output_folder.OutputFolder(args.output, args.resume, args.overwrite)
        if args.save_adapter and (args.output / "config.json").exists():
            raise FileExistsError(f"{args.output} holds a whole model: an adapter needs another --output")

    def run(self) -> None:
        with contextlib.ExitStack() as stack:
            if not self.leads:
                stack.enter_context(contextlib.redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
            data = self._read_data()
            self._report_memory()
            model, base = self._load_model(devices.frozen_dtype(self.args.precision))
            run = self._describe(data, base)
            if self.leads:
                stack.enter_context(self.folder.locked())
            done = self.workers.largest(self.folder.steps_done(run))
            trainer = self._trainer(model, run.steps, done)
            if self.leads:
                self.folder.begin(run, done)
            self._train(trainer, run, done)
            if self.leads:
                self._save(model, base)

    def _read_data(self) -> dict[str, str]:
        """Gives what a state notes of it."""
        args, files = self.args, dataset.read(self.args)
        self.started = self.workers.agreed_time(self.folder.started())
        self.template = ChatTemplate.load(args.model, self.started)
        if first_states.CHECKSUM in self.folder.earlier and args.resume:
            (self.rows, self.held), notes = first_states.rows(args, files, self.template)
            return notes
        self.rows, self.held = dataset.rows(args, files, Labeller(self.template, args.length))
        return {"the checksum of the rows": hashlib.sha256(self.rows.tobytes()).hexdigest()[:12]}

    def _report_memory(self) -> None:
        args, config = self.args, LlamaConfig.from_pretrained(self.args.model)
        if args.length > (limit := config.max_position_embeddings):
            raise ValueError(f"--length is {args.length}, but the model has {limit} positions")
        plan = memory.Plan(
            config,
            length=self.rows.shape[-1],
            batch=args.batch,
            accumulate=args.accumulate,
            lora=args.lora,
            recompute=args.recompute,
            on_npu=devices.on_npu(),
            width=2 if args.precision == "bfloat16" else 4,
            workers=self.workers.count,
            tensor=self.workers.tensor,
        )
        print(memory.report(plan, devices.memory()), flush=True)

    def _load_model(self, frozen_dtype: object) -> tuple[LlamaForCausalLM, str]:
        """With its adapters, and the checksum of what they adapt."""
        args = self.args
        dtype = frozen_dtype if args.lora else ms.float32
        model = LlamaForCausalLM.from_pretrained(args.model, dtype=dtype, backend=args.backend)
        if any(isinstance(cell, mco.LoRA) for _, cell in model.cells_and_names()):
            if args.save_adapter:
                raise ValueError(
                    f"{args.model} has an adapter already, so a new one would need both: merge it first"
                )
            model.merge_lora()
        base = output_folder.weights_checksum(model, rounded=bool(args.lora) and args.precision == "bfloat16")
        if args.lora:
            model.add_lora(args.lora, args.lora_alpha, args.lora_targets, args.seed)
        return model, base

    def _describe(self, data: dict[str, str], base: str) -> output_folder.Run:
        args = self.args
        identity, changeable = (
            {flag: vars(args)[flag[2:].replace("-", "_")] for flag in flags} for flags in (IDENTITY, SCHEDULE)
        )
        identity |= {"the number of data-parallel workers": self.workers.data}
        identity |= {"the checksum of the base model": base, **data}
        self.step_rows = args.batch * args.accumulate * self.workers.data
        self.epoch_steps = math.ceil(len(self.rows) / self.step_rows)
        return output_folder.Run(
            identity, changeable, args.steps or args.epochs * self.epoch_steps, self.started
        )

    def _trainer(self, model: LlamaForCausalLM, steps: int, done: int) -> Trainer:
        args = self.args
        if args.precision == "bfloat16":
            model.to_float(ms.bfloat16)
        if args.recompute:
            for block in model.model.layers:
                block.recompute()
        self.workers.split(model)
        self.rates = schedule(args.learning_rate, steps, args.warmup)
        kind = GraphTrainer if devices.on_npu() else Trainer
        trainer = kind(model, self.rates, args.clip, args.batch * self.workers.data, args.accumulate)
        if done:
            state.restore(self.folder.state, trainer.state())
            trainer.optimizer.global_step.set_data(ms.Tensor([done], ms.int32))
            print(f"resuming after step {done}")
        return trainer

    def _train(self, trainer: Trainer, run: output_folder.Run, done: int) -> None:
        self._validate(trainer)
        with stop_requests() as requests:
            for step in range(done + 1, run.steps + 1):
                start, (epoch, index) = time.perf_counter(), divmod(step - 1, self.epoch_steps)
                order = np.random.default_rng([self.args.seed, epoch]).permutation(len(self.rows))
                loss, norm = trainer.step(self.rows[order[index * self.step_rows :][: self.step_rows]])
                print(
                    f"step {step}/{run.steps}: loss {loss:.4f}, gradient norm {norm:.3f}, "
                    f"rate {self.rates[step - 1]:.2e}, {time.perf_counter() - start:.1f} s",
                    flush=True,
                )
                stop = self.workers.largest(len(requests))
                if stop or step == run.steps or step % self.args.save_every == 0:
                    arrays = self.workers.collect(trainer.state(), trainer.layouts())
                    if self.leads:
                        self.folder.save_state(run, step, arrays)
                    del arrays
                    if self.workers.largest(len(requests)):
                        sys.exit(f"stopped after step {step}: add --resume to go on")
                    self._validate(trainer)

    def _validate(self, trainer: Trainer) -> None:
        if len(self.held):
            print(f"validation loss {trainer.evaluate(self.held):.4f}", flush=True)

    def _save(self, model: LlamaForCausalLM, base: str) -> None:
        args = self.args
        if devices.on_npu():  # the model in hand may be split, or its base rounded
            model, found = self._load_model(ms.float32)
            if found != base:
                raise ValueError(f"{args.model} changed during the run: put it back, and add --resume")
            state.restore(self.folder.state, {x.name: x for x in model.trainable_params()})
        if self.template.stop not in model.stop_tokens:  # a base model has only now learnt to end a turn
            model.stop_tokens = [*model.stop_tokens, self.template.stop]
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
