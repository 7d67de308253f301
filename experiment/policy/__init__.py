"""A run's policy, outside training.

>>> policy = load_policy(12)
>>> action = policy(observation)
"""

from experiment.policy.loading import Policy, load_policy

__all__ = ["Policy", "load_policy"]
