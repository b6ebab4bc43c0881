"""The expansions of processes in fixed functions."""
