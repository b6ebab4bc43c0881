"""Markov chains over θ and the rest of the state."""
