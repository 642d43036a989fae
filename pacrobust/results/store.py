"""`results.h5`: a run as bytes that h5py alone can read, and back.

HDF5 has no journal, so the file is built in memory and replaced whole. Its strings carry no
checksum of their own, so the file's user block holds a SHA-256 of all that follows it.
"""

import hashlib
import io
import json
from pathlib import Path

import attrs
import h5py

from pacrobust.errors import InputError
from pacrobust.results.atomic import write_bytes
from pacrobust.results.groups import (
    read_certificates,
    read_columns,
    read_measurements,
    read_score,
    write_certificates,
    write_columns,
    write_measurements,
    write_score,
)
from pacrobust.results.run import Note, Run

FORMAT = 1
FILE_NAME = "results.h5"
_USER_BLOCK = 512
_JSON_FIELDS = ("config", "provenance", "best_epochs")


class DamagedFileError(InputError):
    """A file is not as it was written."""


def encode(run: Run) -> bytes:
    """Return the content of a run's `results.h5`."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v110", "v110"), userblock_size=_USER_BLOCK) as file:
        file.attrs.update(format=FORMAT, name=run.name, seed=run.seed, status=run.status)
        file.attrs.update({name: json.dumps(getattr(run, name)) for name in _JSON_FIELDS})
        file.attrs["notes"] = json.dumps([attrs.asdict(note) for note in run.notes])
        write_columns(file.create_group("epochs", track_order=True), run.epochs)
        write_columns(file.create_group("probes", track_order=True), run.probes)
        evaluation = file.create_group("evaluation", track_order=True)
        for weights, score in run.evaluation.items():
            write_score(evaluation.create_group(weights, track_order=True), score)
        write_certificates(file.create_group("certificates", track_order=True), run.certificates)
        if run.measurements:
            write_measurements(
                file.create_group("measurements", track_order=True), run.measurements
            )
    body = buffer.getvalue()[_USER_BLOCK:]
    return _seal(body) + body


def decode(content: bytes, origin: Path) -> Run:
    """Return the run in the content of a `results.h5`; `origin` is for messages."""
    if content[:_USER_BLOCK] != _seal(content[_USER_BLOCK:]):
        raise DamagedFileError(
            f"{origin} is damaged, or was changed by another program: its checksum is wrong. "
            "If its folder has a checkpoint, the same `pacrobust bench` command rebuilds it. If "
            "not, restore it from a copy."
        )
    with h5py.File(io.BytesIO(content), "r") as file:
        check_format(int(file.attrs["format"]), origin)
        return Run(
            name=file.attrs["name"],
            seed=int(file.attrs["seed"]),
            status=file.attrs["status"],
            epochs=read_columns(file["epochs"]),
            probes=read_columns(file["probes"]),
            evaluation={name: read_score(group) for name, group in file["evaluation"].items()},
            certificates=read_certificates(file.get("certificates")),
            measurements=read_measurements(file.get("measurements")),
            notes=[Note(**note) for note in json.loads(file.attrs["notes"])],
            **{name: json.loads(file.attrs[name]) for name in _JSON_FIELDS},
        )


def check_format(version: int, origin: Path) -> None:
    """Refuse a file from a later release."""
    if version > FORMAT:
        raise InputError(
            f"{origin} has format {version}, and this pacrobust reads up to format {FORMAT}. "
            "Upgrade pacrobust."
        )


def write_run(folder: Path, run: Run) -> None:
    """Replace a folder's `results.h5`."""
    write_bytes(folder / FILE_NAME, encode(run))


def read_run(folder: Path) -> Run:
    """Read a folder's `results.h5`. It takes no lock, and is safe while the run trains."""
    path = folder / FILE_NAME
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _seal(body: bytes) -> bytes:
    return f"pacrobust sha256 {hashlib.sha256(body).hexdigest()}\n".encode().ljust(
        _USER_BLOCK, b"\0"
    )
