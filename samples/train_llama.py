"""Train a LLaMA in graph mode through the fused operators.

By default a small byte-level model trains twice from the same weights, fused and unfused, and the runs are
compared. With --model, a Hugging Face checkpoint is fine-tuned and saved.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn
from tqdm import tqdm

from ms_custom_ops.backends import choice, cpu
from ms_custom_ops.finetune import command, corpus, models
from ms_custom_ops.finetune.command import positive
from ms_custom_ops.finetune.output_folder import require_no_model
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

SMALL = LlamaConfig(
    vocab_size=256,
    hidden_size=128,
    intermediate_size=384,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)


class Run:
    """A model in training, with the loss and the duration of each step."""

    def __init__(self, model: LlamaForCausalLM, learning_rate: float) -> None:
        self.train = nn.TrainOneStepCell(model, nn.Adam(model.trainable_params(), learning_rate))
        self.losses: list[float] = []
        self.seconds: list[float] = []

    def step(self, ids: np.ndarray) -> None:
        start, batch = time.perf_counter(), ms.Tensor(ids)
        self.losses.append(float(self.train(batch, batch)))
        self.seconds.append(time.perf_counter() - start)

    @property
    def milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds[1:] or self.seconds)  # the first step compiles


def train(runs: list[Run], batches: np.ndarray) -> None:
    """The runs take turns, so that a busy machine slows them alike."""
    progress = tqdm(batches, "training", unit="step", mininterval=0.1 if sys.stderr.isatty() else 10)
    for ids in progress:
        for run in runs:
            run.step(ids)
        progress.set_postfix(loss=f"{runs[0].losses[-1]:.3f}", refresh=False)
    losses = runs[0].losses
    if not np.isfinite(losses[-1]):
        raise RuntimeError(f"the loss became {losses[-1]}: lower --learning-rate")
    print("loss:", " -> ".join(f"{part.mean():.3f}" for part in np.array_split(losses, min(6, len(losses)))))


def compare(args: argparse.Namespace, text: str) -> LlamaForCausalLM:
    steps = args.steps or (20 if args.backend == "emulator" else 300)
    batches = corpus.random_batches(corpus.byte_tokens(text), steps, args.batch or 8, args.length)
    ms.set_seed(0)
    model, twin = LlamaForCausalLM(SMALL, backend=args.backend), LlamaForCausalLM(SMALL, backend="reference")
    for ours, theirs in zip(model.get_parameters(), twin.get_parameters(), strict=True):
        theirs.set_data(ms.Tensor(ours.asnumpy().copy()))
    fused, unfused = (Run(each, args.learning_rate or 1e-3) for each in (model, twin))
    train([fused, unfused], batches)
    gaps = np.abs(np.subtract(fused.losses, unfused.losses))
    print(f"loss differs from the unfused run's by {gaps[-1]:.1e} at the end, {gaps.max():.1e} at most")
    print(f"step time: {fused.milliseconds:.1f} ms on {args.backend}, {unfused.milliseconds:.1f} ms unfused")
    return model


def fine_tune(args: argparse.Namespace, text: str) -> LlamaForCausalLM:
    model = LlamaForCausalLM.from_pretrained(args.model, backend=args.backend)
    tokens = np.array(models.Checkpoint(args.model).tokenizer().encode(text, verbose=False), np.int32)
    run = Run(model, args.learning_rate or 5e-5)
    train([run], corpus.random_batches(tokens, args.steps or 20, args.batch or 1, args.length))
    print(f"step time: {run.milliseconds:.1f} ms on {args.backend}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=choice.BACKENDS)
    parser.add_argument("--model", metavar="NAME", help="a hub name or a folder to fine-tune")
    parser.add_argument("--text", metavar="FILE", type=Path, help="default: Python's language reference")
    parser.add_argument("--encoding", default="utf-8", help="of the text, if it has no byte-order mark")
    parser.add_argument("--output", metavar="FOLDER", type=Path, help="default with --model: fine-tuned")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in the output folder")
    parser.add_argument("--steps", type=positive, help="default: 300, or 20 with --model or the emulator")
    parser.add_argument("--batch", type=positive, help="default: 8, or 1 with --model")
    parser.add_argument("--length", type=positive, default=128, help="tokens in a sequence (default: 128)")
    parser.add_argument("--learning-rate", type=float, help="default: 1e-3, or 5e-5 with --model")
    args = parser.parse_args()

    ms.set_context(mode=ms.GRAPH_MODE)
    args.backend = choice.resolve(args.backend)
    if args.backend == "cpu":
        settings = cpu.configure()
        print(f"backend: cpu, instruction set: {settings.isa}, threads: {settings.threads}")
    else:
        print(f"backend: {args.backend}")
    text = corpus.read_text(args.text, args.encoding) if args.text else corpus.builtin_text()
    args.output = args.output or (Path("fine-tuned") if args.model else None)
    if args.output:
        if not args.overwrite:
            require_no_model(args.output)
        args.output.mkdir(parents=True, exist_ok=True)  # fail now rather than after training
    model = fine_tune(args, text) if args.model else compare(args, text)
    if args.output:
        model.save_pretrained(args.output)
        print(f"saved to {args.output}")


if __name__ == "__main__":
    command.run(main)
