"""The cores that this process may use."""

import os


def cores() -> int:
    return os.process_cpu_count() or 1
