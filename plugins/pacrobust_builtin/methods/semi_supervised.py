"""Robust self-training on a pool of further images (Carmon et al., 2019)."""

from pathlib import Path

import attrs

import pacrobust as pr
from pacrobust_builtin.datasets.pool import read_pool
from pacrobust_builtin.methods.mixture import Mixture


@attrs.frozen(kw_only=True)
class SemiSupervised(pr.Wrapper):
    """The base method on batches of which a share comes from a pool.

    The pool is a file, a split of a dataset, or by default the training images beyond
    `train_size`. A teacher labels it, unless it is a file that brings labels.
    """

    share: float = pr.option(
        0.5, "The fraction of each batch that comes from the pool.", above=0, below=1
    )
    pool: Path | None = pr.option(
        None, "A file of extra images: an .npz with `image`, or Carmon et al.'s pickle."
    )
    dataset: pr.Dataset | None = pr.component("dataset", None, "Take the pool from this dataset.")
    split: str | None = pr.option(
        None,
        "The split to use as the pool, such as `extra`. Unset: `train` of another dataset, or "
        "`spare` of the run's own.",
    )
    own_labels: bool | None = pr.option(
        None, "Use the pool's labels instead of a teacher's pseudo-labels. Unset: only for a file."
    )
    teacher: pr.Method = pr.component(
        "method", "standard", "The method that trains the teacher for pseudo-labels."
    )

    def __attrs_post_init__(self) -> None:
        if self.pool and (self.dataset or self.split):
            raise pr.InputError("The pool is a file or a dataset's split, not both. Remove one.")

    def prepare(self, source: pr.Source, setup: pr.Setup) -> pr.Source:
        if self.pool:
            pool = read_pool(self.pool)
        else:
            pool = setup.split(self.split or ("train" if self.dataset else "spare"), self.dataset)
        if self.own_labels and pool.labels is None:
            raise pr.InputError("own_labels is set, but the pool has none. Unset it.")
        own_labels = self.pool is not None if self.own_labels is None else self.own_labels
        if pool.labels is None or not own_labels:
            pool = setup.label(pool, self.teacher)
        return self.base.prepare(Mixture(source, setup.source(pool), self.share), setup)
