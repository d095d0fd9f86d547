import numpy as np
import pytest

from anympe_lightning import InputError
from anympe_lightning.models.factor.sampling import conditional_order
from anympe_lightning.runtime.parallel import limit_threads
from tests.truth import grid, network_from, random_bayesian, random_circuit, random_network


@pytest.mark.parametrize(
    "known",
    [
        random_circuit(1, count=4, zeros=0.2),
        random_bayesian(2, count=4),
        random_network(3, count=4, zeros=0, factors=4),
        random_network(5, count=4, zeros=0.15, factors=4),
    ],
)
def test_samples_follow_the_model(known):
    counts = np.zeros(known.joint.shape)
    np.add.at(counts, tuple(known.model.sample(20000, seed=1).T), 1)
    assert counts[known.joint == 0].sum() == 0
    assert np.abs(counts / counts.sum() - known.joint / known.joint.sum()).sum() / 2 < 0.03


def test_only_bayesian_networks_are_sampled_ancestrally():
    assert conditional_order(random_bayesian(0).model.tables) is not None
    assert conditional_order(grid(3).tables) is None


def test_independent_chains_differ_more_than_one_chain():
    def change(rows):
        return (rows[1:] != rows[:-1]).mean()

    model = grid(8, coupling=10)
    assert change(model.sample(50)) > 0.35 > 0.2 > change(model.sample(50, one_chain=True))


def test_samples_depend_on_the_seed_and_not_on_the_threads():
    model = grid(4)
    with limit_threads(1):
        alone = model.sample(30, seed=4)
    with limit_threads(3):
        assert (model.sample(30, seed=4) == alone).all()
    assert (model.sample(30, seed=5) != alone).any()


def test_a_model_with_no_possible_row_says_so():
    with pytest.raises(InputError, match="no row of positive probability"):
        network_from([2], [[0]], [np.zeros(2)]).model.sample(1)
