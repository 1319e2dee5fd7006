"""Float64 formulas with error bounds, and the self-test that holds a backend to them."""
