"""The ways to hold processes at their distinct inputs."""
