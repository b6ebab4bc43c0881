"""A process held at only as many of its sites as each θ needs."""
