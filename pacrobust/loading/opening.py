"""From a request to its target."""

from pathlib import Path

import attrs

from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import build
from pacrobust.core.splits import sample
from pacrobust.errors import InputError
from pacrobust.loading.file import open_file
from pacrobust.loading.keys import listed
from pacrobust.loading.request import Request
from pacrobust.loading.run import check_reopenable, reopen
from pacrobust.loading.target import Target
from pacrobust.results.loading import run_folders
from pacrobust.results.store import FILE_NAME, read_run
from pacrobust.storage import checkpoint


def open_target(request: Request) -> Target:
    """Open a run's folder or a weights file."""
    path = request.path.expanduser()
    if not path.exists():
        raise InputError(f"There is no {path}. Name a run's folder, or a weights file.")
    if path.is_file() and path.name in (FILE_NAME, checkpoint.FILE_NAME):
        path = path.parent if (path.parent / FILE_NAME).exists() else path
    if path.is_file():
        return open_file(attrs.evolve(request, path=path))
    return _open_run(attrs.evolve(request, path=_one_run(path)))


def _one_run(folder: Path) -> Path:
    if (folder / FILE_NAME).exists():
        return folder
    found = [str(folder / place.relative_to(folder.resolve())) for place in run_folders(folder)]
    raise InputError(f"{folder} is not one run's folder. Name one of {listed(found)}.")


def _open_run(request: Request) -> Target:
    run = read_run(request.path)
    check_reopenable(run, request.path)
    fixed = request.sets("model", "evaluate.validation", "dataset.train_size")
    if fixed or request.normalization:
        raise InputError(
            f"A run knows its own {fixed[0] if fixed else 'normalisation'}. To measure its weights "
            f"otherwise, name the file: {request.path / 'last.safetensors'}."
        )
    table = request.applied_to(run.config)
    config = build(RunConfig, table)
    dataset = table["dataset"]
    # The run's own sample of test images is what its fingerprint vouches for.
    dataset = {"name": dataset} if isinstance(dataset, str) else dict(dataset)
    dataset["test_size"] = run.config["dataset"].get("test_size")
    origin = reopen(
        request.path,
        data=request.data,
        weights=request.weights or "last",
        device=request.device,
        dataset=dataset,
    )
    test = sample(origin.splits.data.test, config.dataset.test_size, "dataset.test_size")
    return Target(
        request=request,
        config=config,
        splits=attrs.evolve(origin.splits, test=test),
        network=origin.network,
        datasets=origin.datasets,
        seed=run.seed if request.seed is None else request.seed,
        origin=origin,
    )
