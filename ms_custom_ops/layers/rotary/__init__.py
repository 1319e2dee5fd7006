"""What RotaryEmbedding's tables are made from: configs, scaling types and rows."""
