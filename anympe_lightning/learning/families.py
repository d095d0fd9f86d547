"""Learn any family of model into a file. Each family imports only what it needs."""

import json
from typing import Any

from anympe_lightning.core.files import PathLike, writing
from anympe_lightning.core.variables import Variables
from anympe_lightning.runtime.compiled import Array


def model_suffix(family: str) -> str:
    return ".safetensors" if family == "made" else ".json"


def learn_to_file(
    family: str,
    variables: Variables,
    rows: Array,
    path: PathLike,
    show_progress: bool = True,
    **options: Any,
) -> None:
    if family == "spn":
        from anympe_lightning.learning.spn import learn_spn

        document = learn_spn(rows, variables, **options)
        with writing(path) as file:
            json.dump(document, file)
    elif family == "made":
        from anympe_lightning.formats.models.made import write_made
        from anympe_lightning.learning.made import learn_made

        write_made(path, learn_made(rows, variables, show_progress=show_progress, **options))
    else:
        from anympe_lightning.formats.models.cutset import write_cutset
        from anympe_lightning.learning.cutset import learn_cutset

        write_cutset(path, learn_cutset(family, rows, variables, **options))
