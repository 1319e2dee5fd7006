// The timing model's constants. ms_custom_ops/timing/model.py gives each its value and its evidence.
#pragma once

namespace mco::timing {

// Times are in cycles and rates in bytes per cycle. Python fills the fields in this order.
struct Model {
  double launch;
  double launch_per_core;
  double issue;
  double scalar_access;
  double scalar_miss;
  double scalar_wait;
  double queue_call;
  double first_fetch;
  double tiling_read;
  double vector_start;
  double shortest_copy;
  double read_latency;
  double write_latency;
  double ragged_write;
  double core_memory_rate;
  double core_l2_rate;
  double core_write_rate;
  double cube_row;
  double l2_share;
  double memory_rate;
  double mixed_rate;
  double l2_rate;
};

}  // namespace mco::timing
