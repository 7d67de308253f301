"""From what the user typed to a checked config, and from that to a learner."""
