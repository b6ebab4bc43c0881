"""The fastest known peer of each workload, tuned by hand. None of them imports gpreg."""
