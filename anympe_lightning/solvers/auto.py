"""The default method."""

import numpy as np

from anympe_lightning.answers import Answers
from anympe_lightning.compiled import Array
from anympe_lightning.models.base import Model
from anympe_lightning.solvers import neural
from anympe_lightning.solvers.options import Options, scored


def auto(model: Model, evidence: Array, options: Options) -> Answers:
    tuned = neural.itself(model, evidence, options)
    annealed = neural.itself_per_query(model, evidence, options)
    better = (tuned.log_score > annealed.log_score)[:, None]
    return scored(model, evidence, np.where(better, tuned.states, annealed.states))
