"""Rebuild the digits' circuit, MADE and held-out rows: `make digits`.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0), thresholded to black and white.
"""

import numpy as np
from sklearn.datasets import load_digits

from anympe_lightning import learn, save_model
from anympe_lightning.assets import DIGITS_MADE, DIGITS_MODEL, DIGITS_ROWS
from anympe_lightning.formats.tables.answer_files import write_batches

HELD_OUT = 256


def main() -> None:
    rows = np.random.default_rng(0).permutation(load_digits().data >= 8).astype(np.int16)
    model = learn("spn", rows[HELD_OUT:], min_rows=48)
    save_model(model, DIGITS_MODEL)
    save_model(learn("made", rows[HELD_OUT:], hidden=[256]), DIGITS_MADE)
    write_batches(DIGITS_ROWS, model.variables, [(rows[:HELD_OUT], {})])


if __name__ == "__main__":
    main()
