"""The judge of results against float64, and the self-test that holds a backend to it."""
