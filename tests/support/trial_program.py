"""An outside program. It reports `x`, plus `noise` times a draw that depends on x and the seed."""

import json
import os
import random
import subprocess
import sys
import time

given = dict(word.removeprefix("--").partition("=")[::2] for word in sys.argv[1:])
x, mode = float(given.get("x", 0)), given.get("mode")
print("arguments", json.dumps(sys.argv[1:]))
draw = random.Random(f"{x} {os.environ['ROLLBOOK_SEED']}").gauss(0, 1)
score = draw if "noise" in given else float("nan") if mode == "nan" else x
for step in range(0 if mode == "silent" else int(given.get("reports", 1))):
    print("ROLLBOOK_METRICS:", json.dumps({"score": score, "step": 10 * step}))
    stalls = step == 10 and x < float(given.get("stalls_below", "-inf"))
    time.sleep(60 if stalls else float(given.get("pause", 0)))
if mode in ("null", "bare"):
    print('ROLLBOOK_METRICS: {"score": %s}' % ("null" if mode == "null" else "nan"))
if mode == "hang" and not os.path.exists("go-on"):
    subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"])
if mode == "crash" and not os.path.exists("mended"):
    print("out of memory", file=sys.stderr)
    sys.exit(3)
