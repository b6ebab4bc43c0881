"""gpreg beside its fastest peers. Run `python -m benchmarks` from the checkout."""
