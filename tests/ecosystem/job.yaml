# A job for mindformers' Trainer, after its own finetune_qwen3.yaml. Like that, it sinks its data.
seed: 42
output_dir: ./output
load_checkpoint: ''
load_ckpt_format: safetensors
use_parallel: False
run_mode: train
use_legacy: False

trainer: {type: CausalLanguageModelingTrainer, model_name: Qwen3}
runner_config: {epochs: 1, batch_size: 2}
optimizer: {type: AdamW, betas: [0.9, 0.95], eps: 1.e-8, weight_decay: 0.0}
lr_schedule: {type: ConstantWarmUpLR, learning_rate: 1.e-3, warmup_ratio: 0, total_steps: -1}
runner_wrapper: {type: MFTrainOneStepCell, scale_sense: 1.0, use_clip_grad: True}

train_dataset: &train_dataset
  input_columns: [input_ids, labels, loss_mask, position_ids]
  construct_args_key: [input_ids, labels, loss_mask, position_ids]
  data_loader: {type: MindDataset, dataset_dir: ../rows.mindrecord, shuffle: False}
  num_parallel_workers: 1
  python_multiprocessing: False
  drop_remainder: True
  numa_enable: False
  prefetch_size: 1
train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}

context: {mode: 0, device_target: Ascend, max_device_memory: 4GB, jit_config: {jit_level: O0}}
parallel_config: {data_parallel: 1, model_parallel: 1, pipeline_stage: 1}
parallel: {parallel_mode: 1, full_batch: True}
recompute_config: {recompute: True}

model:
  model_config:
    model_type: qwen3
    architectures: Qwen3ForCausalLM
    vocab_size: 128
    hidden_size: 64
    intermediate_size: 96
    num_hidden_layers: 1
    num_attention_heads: 4
    num_key_value_heads: 2
    head_dim: 16
    seq_length: 16
    pad_token_id: 0
    input_sliced_sig: True
    hidden_dropout: 0.0
    position_embedding_type: rope
    params_dtype: float32
    compute_dtype: bfloat16
    fp32_residual_connection: True

callbacks:
  - type: MFLossMonitor
  - {type: CheckpointMonitor, prefix: qwen3, save_checkpoint_steps: 4, checkpoint_format: safetensors}
