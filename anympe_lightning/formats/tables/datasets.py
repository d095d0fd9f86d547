"""The density-estimation benchmarks by name: `nltcs`, or `nltcs.test` for another split."""

import os
from functools import cache
from pathlib import Path

from anympe_lightning.assets import DATASET_CHECKSUMS
from anympe_lightning.core.errors import InputError
from anympe_lightning.core.files import PathLike

FOLDER_VARIABLE, URL_VARIABLE = "ANYMPE_DATA_DIR", "ANYMPE_DATA_URL"
URL = "https://raw.githubusercontent.com/UCLA-StarAI/Density-Estimation-Datasets/37d53c1/datasets"


@cache
def checksums() -> dict[str, str]:
    lines = DATASET_CHECKSUMS.read_text().splitlines()
    return dict(line.split() for line in lines)


def resolve_rows(source: PathLike, split: str = "train") -> PathLike:
    """The file itself; or, for a dataset's name, its file in the user's folder or in the cache."""
    name, _, asked = str(source).lower().partition(".")
    splits = [file.split(".")[1] for file in checksums() if file.split(".")[0] == name]
    if Path(source).is_file() or not splits or asked not in ("", "train", "valid", "test"):
        return source
    file = f"{name}.{asked or split}.data"
    if folder := os.environ.get(FOLDER_VARIABLE):
        for place in (Path(folder), Path(folder, name)):
            for found in (place / file, place / f"{file}.gz"):
                if found.is_file():
                    return found
        raise InputError(f"{folder}: expected {file} or {file}.gz in this folder")
    if file not in checksums():
        raise InputError(f"{source}: only the splits {', '.join(splits)} can be downloaded")
    return _download(name, file)


def _download(name: str, file: str) -> Path:
    import pooch

    url = f"{os.environ.get(URL_VARIABLE, URL)}/{name}/{file}"
    try:
        return Path(pooch.retrieve(url, checksums()[file], file, pooch.os_cache("anympe")))
    except ValueError:
        raise InputError(f"{url}: the download does not match its checksum") from None
    except OSError as error:
        raise InputError(
            f"cannot download {url} ({type(error).__name__}); "
            "name a folder that holds the datasets with --data_dir"
        ) from None
