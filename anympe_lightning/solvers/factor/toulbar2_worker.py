"""A script that answers one JSON request a line with toulbar2."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any


def answer(request: dict[str, Any], path: Path) -> dict[str, Any]:
    import pytoulbar2

    path.write_text(request["problem"])
    problem = pytoulbar2.CFN(seed=request["seed"])
    if "seconds" not in request:
        problem.Option.backtrackLimit = request["backtracks"]
    try:
        problem.CFN.read(str(path))
        found = problem.Solve(timeLimit=request.get("seconds", 0))
    except problem.Contradiction:
        found = None
    problem.CFN.timerStop()
    return {"states": found and found[0], "finished": not problem.Option.limited}


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # toulbar2 prints even when told not to
    for line in sys.stdin:
        with tempfile.TemporaryDirectory() as folder:
            reply = answer(json.loads(line), Path(folder, "query.wcsp"))
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
