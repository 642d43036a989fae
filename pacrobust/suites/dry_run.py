"""`--dry-run`: the time and the disk that a suite will need."""

import math
import shutil

import attrs
from tabulate import tabulate

from pacrobust.assembly.pools import RunSetup
from pacrobust.assembly.trainers import assemble, threat_of
from pacrobust.certificates.procedure import drawing_seconds
from pacrobust.config.describe import name_of, to_table
from pacrobust.config.settings import RunConfig
from pacrobust.core import device as devices
from pacrobust.core.interfaces import Attack
from pacrobust.core.progress import Progress
from pacrobust.core.splits import Splits
from pacrobust.curvature.probing import hessian_batches
from pacrobust.curvature.trace import vectors_per_batch
from pacrobust.evaluation.monitor import scored_samples
from pacrobust.runs.certification import Certification, lacks_certificate
from pacrobust.runs.identity import config_for
from pacrobust.runs.job import Job
from pacrobust.runs.probing import probe_steps
from pacrobust.storage.folder import RunFolder
from pacrobust.suites.costs import Costs, count_passes, count_products, time_costs
from pacrobust.suites.suite_run import SuiteRun


@attrs.frozen(kw_only=True)
class Need:
    """Seconds of each kind of work, and bytes on disk, for one whole run."""

    training: float
    evaluation: float
    probing: float
    certifying: float
    disk: float
    scaled: bool
    teacher: bool


def forecast(suite_run: SuiteRun, progress: Progress) -> str:
    """Return a table of a suite's runs and their estimated needs. Nothing is written."""
    needs: dict[str, Need] = {}
    passes: dict[str, tuple[float, float]] = {}
    rows, seconds_left = [], 0.0
    certifies = any(job.config.certify.wanted for job in suite_run.jobs)
    with progress.stage("timing a few steps of each run", len(suite_run.jobs)):
        for job in suite_run.jobs:
            if job.name not in needs:
                needs[job.name] = _need(job, suite_run, passes)
            need, (state, share_left, uncertified) = needs[job.name], _progress(job)
            times = [need.training, need.evaluation, need.probing]
            seconds_left += share_left * sum(times) + uncertified * need.certifying
            times += [need.certifying] if certifies else []
            names = [job.name, job.seed, name_of(job.config.model), state]
            rows.append([*names, *map(_duration, times), _bytes(need.disk)])
            progress.tick()
    headers = ["run", "seed", "model", "state", "training", "evaluation", "probing"]
    headers += ["certifying", "disk"] if certifies else ["disk"]
    align = ["left"] * 4 + ["right"] * (len(headers) - 4)
    folder = next(each for each in (suite_run.out, *suite_run.out.parents) if each.exists())
    disk = sum(needs[job.name].disk for job in suite_run.jobs)
    lines = [
        tabulate(rows, headers, disable_numparse=True, colalign=align),
        "",
        f"{len(rows)} runs: about {_duration(seconds_left)} left on "
        f"{devices.describe(suite_run.device)}, and {_bytes(disk)} of disk "
        f"({_bytes(shutil.disk_usage(folder).free)} free).",
        "Estimated from a few timed steps, taking half the test images to be robust.",
    ]
    if any(need.scaled for need in needs.values()):
        lines.append(
            "Slow steps were timed on small batches and scaled up, which tends to run high."
        )
    if any(need.teacher for need in needs.values()):
        lines.append("A teacher's training, once for each pool, is not included.")
    return "\n".join(lines)


def _progress(job: Job) -> tuple[str, float, bool]:
    """Return a job's state in words, the share of its epochs left, and if a certificate is due."""
    stored = RunFolder(job.folder).stored_run()
    if stored is None:
        return "new", 1.0, job.config.certify.wanted
    if stored.status == "diverged":
        return stored.status, 0.0, False
    uncertified, done = lacks_certificate(stored, job.config), stored.epochs.rows
    if job.config.certify.skips_network or (stored.status == "finished" and done):
        return "not certified" if uncertified else stored.status, 0.0, uncertified
    epochs = job.config.train.epochs
    return f"{done}/{epochs} epochs", 1 - done / epochs, uncertified


def _need(job: Job, suite_run: SuiteRun, passes: dict[str, tuple[float, float]]) -> Need:
    splits, device = suite_run.datasets.splits(job.config), suite_run.device
    config = config_for(job, splits, device)
    setup = RunSetup(config=config, splits=splits, datasets=suite_run.datasets, device=device)
    trainer = assemble(config, job.seed, splits, device, setup)
    feed, train, probe = trainer.feed, config.train, config.probe
    costs = time_costs(trainer, probe)
    sample = hessian_batches(probe, feed.steps)
    attacked, exact = sample + probe.noise_sample, probe.top + probe.density * probe.density_starts
    if probe.trace_vectors:
        attacked += 2 * probe.draws
        exact += vectors_per_batch(probe.trace_vectors, sample)
    one_probe = train.batch_size * (
        attacked * costs.noise
        + sample * exact * costs.product
        + sample * count_products(probe.estimator, probe.top) * costs.search
    )
    weights = sum(t.numel() * t.element_size() for t in trainer.network.state_dict().values())
    sets = 4 if train.ema else 2
    in_checkpoint = sets + (2 if train.optimizer == "adamw" else 1)
    own = not config.certify.skips_network
    certifying, in_certificate = 0.0, 0
    if config.certify.wanted:
        certifying = _certifying_seconds(job, config, suite_run, costs)
        in_certificate = 3 + (4 if config.certify.prior == "trained" else 0)
    copies = own * (2 * in_checkpoint + sets + len(train.keep) * sets / 2) + in_certificate
    return Need(
        training=own * len(trainer.rates) * train.batch_size * costs.step,
        evaluation=own * _evaluation_seconds(config, splits, costs, passes),
        probing=own * len(probe_steps(config, feed.steps)) * one_probe,
        certifying=certifying,
        disk=weights * copies,
        scaled=costs.scaled,
        teacher=setup.wants_teacher,
    )


def _certifying_seconds(job: Job, config: RunConfig, suite_run: SuiteRun, costs: Costs) -> float:
    """Time a few real draws, whose small batches cost more an image than any other work."""
    datasets, settings = suite_run.datasets, config.certify
    certification = Certification(
        config=config,
        seed=job.seed,
        splits=datasets.splits(config),
        datasets=datasets,
        device=suite_run.device,
    )
    task = certification.task()
    share = settings.prior_share if settings.prior == "trained" else 0
    epochs = share * config.train.epochs + (1 - share) * settings.epochs
    drawing = drawing_seconds(task, certification.initial_network())
    return epochs * len(task.images) * costs.step + drawing


def _evaluation_seconds(
    config: RunConfig, splits: Splits, costs: Costs, passes: dict[str, tuple[float, float]]
) -> float:
    def per_image(attack: Attack, stop_early: bool = False) -> float:
        key = repr((to_table(attack), splits.spec, config.threat, stop_early))
        if key not in passes:
            passes[key] = count_passes(
                attack, threat_of(config), splits.spec, stop_early=stop_early
            )
        return (passes[key][0] + 2) * costs.forward + passes[key][1] * costs.gradient

    settings, test = config.evaluate, len(splits.test)
    sizes = {name: len(split) for name, split in scored_samples(splits, settings).items()}
    scored_epochs = math.ceil(config.train.epochs / settings.every) if settings.every else 0
    each_epoch = sum(sizes.values()) * (per_image(settings.attack) + costs.forward)
    pr_images = (settings.pr.size or test) + min(sizes["train"], settings.pr.size or test)
    pr = len(settings.pr.radii) * settings.pr.draws * pr_images * costs.forward
    final = test * sum(per_image(attack, stop_early=True) for attack in settings.attacks) + pr
    finals = 2 if scored_epochs and sizes["val"] else 1
    return (scored_epochs * each_epoch + finals * final) * (2 if config.train.ema else 1)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


def _bytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
