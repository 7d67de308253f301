"""One module for each command.

A module has `EXAMPLES`, `configure(parser)` and `run(args)`, and its docstring is its help. It
imports anything slow inside `run`, so that `--help` answers at once.
"""
