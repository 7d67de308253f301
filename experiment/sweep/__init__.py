"""Sweeps, and the workers that run whatever is queued."""
