"""Learners: what one iteration of one seed does."""
