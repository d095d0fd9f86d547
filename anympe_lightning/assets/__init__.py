"""Files that ship with the package: the demo's digits, and the checksums of the datasets."""

from pathlib import Path

FOLDER = Path(__file__).parent
DIGITS_MODEL = FOLDER / "digits.spn.json.gz"
DIGITS_MADE = FOLDER / "digits.made.safetensors"
DIGITS_ROWS = FOLDER / "digits.test.csv.gz"
DATASET_CHECKSUMS = FOLDER / "dataset_checksums.txt"
