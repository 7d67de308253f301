"""The training loop, the process that runs it, and the Sacred run around both."""
