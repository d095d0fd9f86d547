import warnings

import pytest
import torch

from anympe_lightning import Ssmp, learn
from anympe_lightning.core.variables import Variables
from anympe_lightning.training.collapse import Variety
from tests.training.test_library import data, fitted, small


def test_variety_counts_the_answered_cells_that_differ_from_the_commonest():
    evidence = torch.tensor([[-1, -1], [-1, 2], [-1, -1], [-1, -1]]).repeat(6, 1)
    answers = torch.tensor([[0, 1], [0, 2], [1, 1], [-1, -1]]).repeat(6, 1)
    assert Variety(Variables([2, 3]))(evidence, answers) == pytest.approx(1 / 5)
    assert Variety(Variables([2, 3]))(evidence[:4], answers[:4]).isnan()


@pytest.mark.parametrize(
    ("rows", "bias", "rounds", "count"),
    [
        ([[0] * 6, [1] * 6], -30, 0, 1),  # the right answers differ
        ([[1] * 6] * 9 + [[0] * 6], -30, 0, 1),
        ([[0] * 6] * 500 + [[1] * 6], -30, 0, 0),  # one answer is right for every query
        ([[0] * 6, [1] * 6], 0, 16, 0),
    ],
)
def test_fit_warns_once_of_a_student_with_one_wrong_answer(rows, bias, rounds, count):
    model = learn("clt", rows * 20)
    module = small(Ssmp, model, feature_rounds=rounds)
    torch.nn.init.constant_(module.student.layers[-1].bias, bias)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted(module, data(model, held_out_samples=40), enable_checkpointing=False)
    assert sum("the same answer" in str(warning.message) for warning in caught) == count
