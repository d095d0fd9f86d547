import pytest

from anympe_lightning.cli import main
from tests.training.runs import fit_words


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The folder of a finished GUIDE run."""
    folder = tmp_path_factory.mktemp("trained")
    main([*map(str, fit_words(folder)), "--trainer.max_epochs", "4"])
    return folder / "run"
