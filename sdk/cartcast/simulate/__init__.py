"""A simulated shop with planted behaviour, for the demo, tests and benchmarks."""
