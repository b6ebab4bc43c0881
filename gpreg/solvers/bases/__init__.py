"""The ways to expand a process in fixed columns of Φ."""
