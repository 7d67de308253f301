"""Reinforcement learning as pure JAX functions. Nothing here touches files or databases."""
