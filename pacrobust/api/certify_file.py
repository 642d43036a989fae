"""A certificate whose prior is centred on the weights in a user's file."""

from pathlib import Path

from pacrobust.certificates.certified import Certified
from pacrobust.certificates.journal import FolderJournal
from pacrobust.certificates.procedure import issue, name_outside_runs
from pacrobust.certificates.standalone import plain_setups, usual_method
from pacrobust.certificates.task import CertificateTask
from pacrobust.config.describe import to_table
from pacrobust.core.data import Split
from pacrobust.core.environment import environment
from pacrobust.core.progress import Progress
from pacrobust.errors import InputError
from pacrobust.loading.file import open_file
from pacrobust.loading.request import Request
from pacrobust.loading.target import Target
from pacrobust.results.store import FILE_NAME, read_run
from pacrobust.runs.certification import (
    IMAGES_IN_WORDS,
    WORK_FOLDER,
    certified_threat,
    seen_by_normalization,
)
from pacrobust.runs.imported import Imported
from pacrobust.storage import checkpoint
from pacrobust.storage.lock import locked
from pacrobust.suites.attack_checks import check_certificate_attacks


def certify_file(
    request: Request, out: Path, progress: Progress, *, save: bool = False, name: str | None = None
) -> tuple[Certified, Path]:
    """Certify around a file's weights, and return the certificate with the file that holds it.

    With `save`, `out` is a folder of runs, and the file's results there under `name` take it.
    """
    _check_is_foreign(request.path)
    target = open_file(request, progress)
    task = _task(target)
    check_certificate_attacks(task)
    network = target.snapshot.network
    imported = Imported.of_file(target, out, name) if save else None
    folder, title = imported.folder if imported else out, name_outside_runs(task, network)
    with imported.amending() if imported else locked(out) as run:
        journal = FolderJournal(folder / WORK_FOLDER, network.device, progress)
        certified = issue(task, network, title, journal)
        path = certified.save(folder)
        if run:
            run.certificates[title] = certified.record()
        journal.discard(title)
    return certified, path


def _check_is_foreign(path: Path) -> None:
    """Take nobody's word for what a run's weights saw, since its folder knows."""
    folder = path.resolve().parent
    ours = path.suffix == ".safetensors" or path.name.startswith(Path(checkpoint.FILE_NAME).stem)
    if ours and (folder / FILE_NAME).exists() and not read_run(folder).provenance.get("tracked"):
        raise InputError(
            f"{path} belongs to a run, whose folder knows which images it saw. Name {folder}, "
            "with --weights."
        )


def _task(target: Target) -> CertificateTask:
    config, splits, network = target.config, target.snapshot.splits, target.snapshot.network
    settings = config.certify
    if settings.prior != "given" or not settings.wanted:
        raise InputError(
            "A file's weights are the prior of a certificate, which needs its loss. For a fresh "
            "prior, give a suite a `certify` table, or call pacrobust.certify."
        )
    images = settings.images or ("train" if settings.unseen else "test")
    seen: dict[str, Split] = seen_by_normalization(network.normalization, splits)
    if not settings.unseen:
        seen = {"the training split, which --trained-on names": splits.data.train} | seen
    return CertificateTask(
        settings=settings,
        method=settings.method or usual_method(settings, certified_threat(config), config.train),
        threat=certified_threat(config),
        train=config.train,
        spec=splits.spec,
        streams=target.snapshot.streams,
        setup=plain_setups(splits.spec, network.device),
        model=target.model_label,
        images=getattr(splits, images),
        images_name=IMAGES_IN_WORDS[images],
        test=None if images == "test" else splits.test,
        seen=seen.copy,
        provisos=("the given weights were neither trained nor chosen on these images",),
        start_name=f"the weights in {target.path.name}",
        identity={"dataset": to_table(config.dataset)},
        environment=environment(network.device),
    )
