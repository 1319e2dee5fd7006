"""Tiny jobs for mindformers' PyNative trainer, after the YAML files that it ships for DeepSeek-V3 and V4."""

from pathlib import Path

import mindformers
import numpy as np
import yaml
from mindspore.mindrecord import FileWriter

from .qwen3 import BATCH, LENGTH, SIZES, VOCABULARY

STEPS = 3
_FILES = {
    "v3": "deepseek3/pretrain_deepseek3_1b_8p_pynative.yaml",
    "v4": "deepseek4/pretrain_deepseek4_flash_reduction.yaml",
}
_SMALL = {
    "vocab_size": VOCABULARY,
    "seq_length": LENGTH,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "q_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 16,
    "num_nextn_predict_layers": 0,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "moe_shared_expert_intermediate_size": 32,
    "moe_aux_loss_coeff": 0.1,  # so that it is a visible part of the router's gradient
}
_V3 = {"kv_lora_rank": 16, "v_head_dim": 16}
_V4 = {
    "v_head_dim": 32,
    "o_groups": 2,
    "o_lora_rank": 16,
    "index_n_heads": 2,
    "index_head_dim": 32,
    "index_topk": 4,
    "compress_ratios": [0, 4],
    **dict.fromkeys(["sliding_window", "csa_window_size"], 8),
    "use_attn_mask_compression": False,
    **dict.fromkeys(["hc_sinkhorn_iters", "mhc_sinkhorn_iterations"], 2),
    **dict.fromkeys(["swiglu_limit", "activation_func_clamp_value"], 0.1),  # it clamps only with fusedswiglu
}


def _shipped(name):
    return yaml.safe_load((Path(mindformers.__file__).parents[1] / "configs" / name).read_text())


def _write_rows(file):
    ids = np.random.default_rng(0).integers(1, VOCABULARY, (BATCH, LENGTH + 1), np.int32)
    common = {"loss_mask": np.ones(LENGTH, np.int32), "position_ids": np.arange(LENGTH, dtype=np.int32)}
    rows = [{"input_ids": row[:-1], "labels": row[1:], **common} for row in ids]
    writer = FileWriter(str(file))
    writer.add_schema({name: {"type": "int32", "shape": [-1]} for name in rows[0]})
    writer.write_raw_data(rows * STEPS)
    writer.commit()


def model_config(name):
    if name == "qwen3":
        return SIZES | {"params_dtype": "bfloat16"}
    return _shipped(_FILES[name])["model"] | _SMALL | {"v3": _V3, "v4": _V4}[name]


def _job(name, rows):
    job = _shipped(_FILES["v3"]) | {"model": model_config(name)}
    job["training"]["deterministic"] = False  # which a process can set only once
    job["training"] |= {"steps": STEPS, "local_batch_size": BATCH, "global_batch_size": BATCH}
    job["lr_scheduler"]["learning_rate"] = 1e-3
    job["train_dataset"]["num_parallel_workers"] = 1
    job["train_dataset"]["dataloader"] = {
        "type": "MindDataset",
        "dataset_files": [str(rows)],
        "shuffle": False,
    }
    return job


def write_jobs(folder, names):
    """Returns the YAML files."""
    rows, files = folder / "rows.mindrecord", [folder / f"{name}.yaml" for name in names]
    _write_rows(rows)
    for file in files:
        file.write_text(yaml.safe_dump(_job(file.stem, rows)))
    return files
