"""Train a small LLaMA on several workers, each with a share of every batch.

    msrun --worker_num=2 --local_worker_num=2 --master_addr=127.0.0.1 --join=True train_data_parallel.py

Without msrun, one worker trains on the whole of each batch, and ends with the same weights.
"""

import argparse
import os
from pathlib import Path

import mindspore as ms
from mindspore import communication, nn

from ms_custom_ops.finetune import command, corpus
from ms_custom_ops.finetune.output_folder import require_no_model
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

CONFIG = LlamaConfig(
    vocab_size=256, hidden_size=64, intermediate_size=176, num_hidden_layers=1, num_attention_heads=4
)


class Step(nn.Cell):
    def __init__(self, model: nn.Cell, workers: int) -> None:
        super().__init__(auto_prefix=False)
        self.model, self.optimizer = model, nn.SGD(model.trainable_params(), 0.5)
        self.loss_and_grads = ms.value_and_grad(model, None, self.optimizer.parameters)
        self.average = (
            nn.DistributedGradReducer(self.optimizer.parameters, True, workers) if workers > 1 else None
        )

    def construct(self, ids: ms.Tensor) -> ms.Tensor:
        loss, grads = self.loss_and_grads(ids, ids)
        self.optimizer(grads if self.average is None else self.average(grads))
        return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch", type=int, default=8, help="sequences in a step, over all workers")
    parser.add_argument("--output", metavar="FOLDER", type=Path, help="where to save the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model in that folder")
    args = parser.parse_args()
    if args.output and not args.overwrite:
        require_no_model(args.output)

    ms.set_context(mode=ms.GRAPH_MODE)
    rank, workers = 0, 1
    if "MS_ROLE" in os.environ:  # msrun sets it
        communication.init("mccl" if ms.get_context("device_target") == "CPU" else None)
        rank, workers = communication.get_rank(), communication.get_group_size()
    if args.batch < 1 or args.batch % workers:
        parser.error(f"--batch needs to be a multiple of the {workers} workers")

    ms.set_seed(0)  # every worker starts from the same weights
    model = LlamaForCausalLM(CONFIG)
    step = Step(model, workers)
    batches = corpus.random_batches(corpus.byte_tokens(corpus.builtin_text()), args.steps, args.batch, 64)
    for number, ids in enumerate(batches, 1):
        loss = float(step(ms.Tensor(ids[rank::workers].copy())))
        if number == 1 or number % 10 == 0:
            print(f"worker {rank} of {workers}, step {number}: loss {loss:.3f}", flush=True)
    if args.output and rank == 0:
        model.save_pretrained(args.output)


if __name__ == "__main__":
    command.run(main)
