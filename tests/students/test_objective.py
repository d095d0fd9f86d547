import pytest
import torch
from hypothesis import given

from anympe_lightning.core.variables import Variables
from anympe_lightning.students.encoding import BinaryEncoding, Encoding
from anympe_lightning.students.objective import Objective, QueryBatch
from tests.properties import seeds
from tests.truth import families


def test_evidence_is_one_hot_and_unknown_is_all_zeros():
    encoding = Encoding(Variables([2, 3, 2]))
    assert encoding.indicators(torch.tensor([[1, -1, -2]])).tolist() == [[0, 1, 0, 0, 0, 1, 1]]
    assert encoding.decode(torch.tensor([[-1.0, 1.0, 2.0, 3.0]])).tolist() == [[0, 2, 1]]


def test_the_binary_shortcuts_equal_the_general_encoding():
    torch.manual_seed(0)
    general, binary = Encoding(Variables([2] * 5)), BinaryEncoding(Variables([2] * 5))
    logits, scores, labels = 4 * torch.randn(6, 5), 5 * torch.randn(6, 10), torch.randint(2, (6, 5))
    for name, arguments in {
        "probabilities": (logits,),
        "decode": (logits,),
        "entropy": (logits,),
        "to_logits": (scores, 6.0),
        "cross_entropy": (logits, labels),
        "cross_entropy_gradient": (logits, scores[:, :5]),
        "logit_gradient": (logits, general.probabilities(logits), scores, 0.3),
    }.items():
        torch.testing.assert_close(
            getattr(binary, name)(*arguments), getattr(general, name)(*arguments)
        )
    bce = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.float())
    torch.testing.assert_close(general.cross_entropy(logits, labels).mean(), bce)


def test_the_best_reply_gradient_is_that_of_the_cross_entropy():
    torch.manual_seed(0)
    logits, target = torch.randn(5, 3, requires_grad=True), torch.randn(5, 3)
    found, wanted = (torch.nn.functional.pad(z, (1, 0)) for z in (logits, target))
    torch.nn.functional.cross_entropy(found, wanted.softmax(1), reduction="sum").backward()
    gradient = Encoding(Variables([4])).cross_entropy_gradient(logits.detach(), target)
    torch.testing.assert_close(gradient, logits.grad)


@families
@pytest.mark.parametrize("states", [(2,), (2, 3, 4)])
@given(seed=seeds)
def test_the_loss_gradient_equals_autograds(make, states, seed):
    known = make(seed, states=states, zeros=0)
    batch = QueryBatch(Objective(known.model), torch.tensor(known.queries(5, seed)))
    torch.manual_seed(seed)
    logits = torch.randn_like(batch.free_logits, requires_grad=True)
    batch.loss(logits, 0.7).sum().backward()
    torch.testing.assert_close(batch.loss_gradient(logits.detach(), 0.7), logits.grad)
    assert (logits.grad[batch.free_logits == 0] == 0).all()
