"""Rows of small numbers as bit planes: [rows, width] <-> uint8 [rows, planes × ceil(width / 8)]."""

import torch
from torch import Tensor


def packed_width(width: int, largest: int) -> int:
    return max(1, largest.bit_length()) * -(-width // 8)


def pack(rows: Tensor, largest: int) -> Tensor:
    padded = torch.nn.functional.pad(rows, (0, -rows.shape[1] % 8)).unflatten(1, (-1, 8))
    shifts = torch.arange(8, dtype=torch.uint8, device=rows.device)
    planes = [
        (((padded >> plane) & 1).byte() << shifts).sum(2, dtype=torch.uint8)
        for plane in range(max(1, largest.bit_length()))
    ]
    return torch.cat(planes, 1)


def unpack(packed: Tensor, width: int) -> Tensor:
    shifts = torch.arange(8, dtype=torch.uint8, device=packed.device)
    rows = torch.zeros(len(packed), width, dtype=torch.int64, device=packed.device)
    for plane, part in enumerate(packed.split(-(-width // 8), 1)):
        rows += ((part[:, :, None] >> shifts) & 1).flatten(1)[:, :width].long() << plane
    return rows
