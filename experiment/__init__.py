"""Rollbook's runner: config, training and the command line."""
