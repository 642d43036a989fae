"""Limits on memory and on unpacked size."""

from pathlib import Path

import pacrobust as pr

PIECE_BYTES = 1 << 23
"""About how much of a file is held in memory at a time."""

MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 1 << 30
"""Up to this size anything may be unpacked: small files of plain images compress very well."""


def check_expansion(path: Path, unpacked: int) -> None:
    """Refuse a compressed file that would unpack to far more than its own size."""
    packed = path.stat().st_size
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise pr.InputError(
            f"{path} would expand from {packed:,} to {unpacked:,} bytes or more, and the limit is "
            f"{MAX_EXPANSION} times. If you trust the file, store it uncompressed."
        )
