"""Rebuild the demo's circuit and held-out digits: `make digits`.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0), thresholded to black and white.
"""

import json

import numpy as np
from sklearn.datasets import load_digits

from anympe_lightning.assets import DIGITS_MODEL, DIGITS_ROWS
from anympe_lightning.core.files import writing
from anympe_lightning.core.variables import Variables
from anympe_lightning.formats.tables.answer_files import write_batches
from anympe_lightning.learning.spn import learn_spn

HELD_OUT = 256


def main() -> None:
    rows = np.random.default_rng(0).permutation(load_digits().data >= 8).astype(np.int16)
    variables = Variables([2] * 64)
    with writing(DIGITS_MODEL) as file:
        json.dump(learn_spn(rows[HELD_OUT:], variables, min_rows=48), file)
    write_batches(DIGITS_ROWS, variables, [(rows[:HELD_OUT], {})])


if __name__ == "__main__":
    main()
