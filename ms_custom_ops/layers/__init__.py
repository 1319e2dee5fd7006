"""nn.Cell wrappers around the operators."""
