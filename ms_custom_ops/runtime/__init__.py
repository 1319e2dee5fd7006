"""From a call of an operator to its launch."""
