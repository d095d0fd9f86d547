import gc
import subprocess
import sys

from tests.truth import ROOT

WORDS = ["solve", str(ROOT / "examples/car.bif"), "--evidence", "starts=no"]
AS_A_COMMAND = """
import gc
from anympe_lightning.cli import main
main()
print(gc.isenabled(), gc.get_freeze_count() > 0)
"""


def test_the_command_spares_its_imports_the_collector_and_collects_the_rest():
    printed = subprocess.check_output([sys.executable, "-c", AS_A_COMMAND, *WORDS], text=True)
    assert printed.splitlines()[-1] == "True True"


def test_a_program_that_calls_main_keeps_its_collector_as_it_was(run):
    before = gc.isenabled(), gc.get_freeze_count()
    run(*WORDS)
    assert (gc.isenabled(), gc.get_freeze_count()) == before
