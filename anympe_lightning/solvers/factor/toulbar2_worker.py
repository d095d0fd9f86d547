"""A script that answers one JSON request a line with toulbar2.

toulbar2 holds the interpreter while it solves. So the script runs twice: as a guard, and under it as
the solver, which the guard kills when it is told to end or finds that its own parent has gone.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def answer(request: dict[str, Any], path: Path) -> dict[str, Any]:
    import pytoulbar2

    path.write_text(request["problem"])
    problem = pytoulbar2.CFN(seed=request["seed"])
    problem.Option.backtrackLimit = request["backtracks"]  # options outlive their problem
    try:
        problem.CFN.read(str(path))
        found = problem.Solve(timeLimit=request["seconds"])
    except problem.Contradiction:
        found = None
    problem.CFN.timerStop()
    return {"states": found and found[0], "finished": not problem.Option.limited}


def serve(folder: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # toulbar2 prints even when told not to
    for line in sys.stdin:
        reply = answer(json.loads(line), path := Path(folder, "query.wcsp"))
        path.unlink()
        print(json.dumps(reply), file=replies, flush=True)


def guard(owner: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([sys.executable, "-P", __file__, "serve", folder]) as solver,
    ):
        try:
            while os.getppid() == int(owner) and solver.poll() is None:
                time.sleep(0.1)
        finally:
            solver.kill()


if __name__ == "__main__":
    {"guard": guard, "serve": serve}[sys.argv[1]](sys.argv[2])
