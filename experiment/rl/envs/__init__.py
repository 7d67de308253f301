"""Environments, behind one interface."""
