import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first, where a user's analysis.py would hide ours.
    root = os.path.dirname(os.path.dirname(__file__))
    if not sys.flags.safe_path and sys.path[0] != root:
        del sys.path[0]

    from experiment.cli import main

    main()
