"""Keeping the certified images apart from all that the prior saw, judged by their pixels."""

import hashlib
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from pacrobust.certificates.data_usage import pools_of
from pacrobust.certificates.task import CertificateTask
from pacrobust.core.data import Split
from pacrobust.errors import InputError

# Real datasets hold a few chance copies. More than these shares is a leak, or oversampling.
_SHARED = 0.002
_REPEATED = 0.01
_REMEDY = (
    "Certify images that it never saw, or let the certificate make its own prior with "
    'prior = "initial" or "trained".'
)


@attrs.frozen(eq=False)
class Separated:
    """A task's images, divided.

    Attributes:
        for_prior: What a `trained` prior learns from; otherwise empty.
        certified: The n examples of the bound.
        copies: Flags those of them that equal an image which the prior saw.
    """

    for_prior: Split
    certified: Split
    copies: NDArray[np.bool_]


def separate(task: CertificateTask) -> Separated:
    """Divide a task's images, and refuse a prior that saw the certified ones."""
    for_prior, certified = _divide(task)
    hashes = image_hashes(certified)
    if (repeats := len(hashes) - len(np.unique(hashes))) > _REPEATED * len(hashes):
        raise InputError(
            f"{repeats} of the {len(hashes)} images to certify repeat others, so they are no "
            "independent sample and the bound would be too low. Remove the copies."
        )
    seen = [(name, split, _REMEDY) for name, split in task.seen().items()]
    if len(for_prior):
        setup = task.setup(for_prior, checking=True)
        pools = pools_of(task.method, for_prior, setup, task.streams)
        seen.append(("its share of the images", for_prior, "Remove the copies from the data."))
        seen += [(name, pool, "Use a pool without them.") for name, pool in pools.items()]
    copies = np.zeros(len(certified), bool)
    for name, split, remedy in seen:
        copies |= np.isin(hashes, image_hashes(split))
        if copies.sum() > _SHARED * len(copies):
            raise InputError(
                f"The prior saw {copies.sum()} of the {len(copies)} images to certify, through "
                f"{name}, so no certificate holds. {remedy}"
            )
        _check_groups(certified, split, name)
    return Separated(for_prior, certified, copies)


def image_hashes(split: Split) -> NDArray[np.uint64]:
    """Hash each image at 16 bits a pixel, so that bytes and the floats made from them agree."""
    digests = []
    for chunk in split.chunks():
        whole = chunk.dtype == np.uint8
        for image in chunk:
            levels = image.astype(np.uint16) * 257 if whole else np.rint(image * 65535)
            digests.append(hashlib.sha256(levels.astype(np.uint16).data).digest()[:8])
    return np.frombuffer(b"".join(digests), np.uint64)


def _divide(task: CertificateTask) -> tuple[Split, Split]:
    """Divide by chance alone, never by label. Of a group, such as a patient, one image counts."""
    images, settings = task.images, task.settings
    chance = np.random.RandomState(task.streams.on_host("division").initial_seed() % 2**32)
    groups: NDArray[Any] | None = images.read_groups()
    unit = np.arange(len(images)) if groups is None else np.unique(groups, return_inverse=True)[1]
    units = chance.permutation(len(np.unique(unit)))
    taken = round(settings.prior_share * len(units)) if settings.prior == "trained" else 0
    if taken == len(units) or (settings.prior == "trained" and not taken):
        raise InputError(
            f"There are {len(images)} {task.images_name}, which leaves none to certify or none for "
            "the prior. Give more images, or change prior_share."
        )
    order = chance.permutation(len(images))
    one_of_each = order[np.unique(unit[order], return_index=True)[1]]
    for_prior = np.flatnonzero(np.isin(unit, units[:taken]))
    return images.take(for_prior), images.take(np.sort(one_of_each[units[taken:]]))


def _check_groups(certified: Split, seen: Split, name: str) -> None:
    ours, theirs = certified.read_groups(), seen.read_groups()
    # Two files may each number their groups from 0, so only one column's names can be compared.
    if ours is None or theirs is None or certified.groups is not seen.groups:
        return
    if shared := len(np.intersect1d(ours, theirs)):
        raise InputError(
            f"The prior saw other images of {shared} of the groups to certify, through {name}, so "
            f"no certificate holds. {_REMEDY}"
        )
