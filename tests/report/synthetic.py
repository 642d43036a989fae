"""Runs with known figures, made without training."""

import json

import attrs
import numpy as np

from pacrobust.report import contents
from pacrobust.report.sections import SECTIONS
from pacrobust.report.study import Study
from pacrobust.results.certificate import Certificate
from pacrobust.results.columns import Columns
from pacrobust.results.measurement import Measured, Output
from pacrobust.results.outcomes import Outcome, PrOutcome
from pacrobust.results.run import Run
from pacrobust.results.score import Score
from pacrobust.results.store import write_run
from pacrobust.results.verification import SmoothingOutcome, VerifierOutcome

IMAGES, STEPS, MOMENTUM = 200, 50, 0.9
PGD = {"name": "pgd", "steps": 20}
HOSTILE = "_=<img src=x onerror=alert(1)> $a^{ & 5% |b| ../\\input{x} é中\x1b[2J"


def stationary(curvature, noise, lr):
    room = 2 * (1 + MOMENTUM) - lr * curvature
    variance = lr * noise * (1 + MOMENTUM) / (curvature * (1 - MOMENTUM) * room)
    return np.where(room > 0, variance, np.inf)


def flags(which, images=IMAGES):
    """The first `which` images are robust, or those in a range."""
    return np.isin(np.arange(images), range(which) if isinstance(which, int) else which)


def score(robust, *, attacks=(PGD,), images=IMAGES, radius=8 / 255, pr=True):
    labels, loss = np.arange(images) % 4, np.ones(images, np.float32)
    clean, robust = flags(images * 9 // 10, images), flags(robust, images)
    return Score(
        norm="linf",
        radius=radius,
        clean=Outcome(labels=labels, correct=clean, loss=loss),
        attacks={
            "-".join(map(str, attack.values())): Outcome(
                labels=labels, correct=robust, loss=2 * loss, attack=json.dumps(attack)
            )
            for attack in attacks
        },
        pr={
            f"pr {size}": PrOutcome(
                norm="linf",
                radius=size,
                noise='{"name": "random"}',
                draws=100,
                levels=np.array([0.1, 0.01]),
                clean=clean,
                survived=np.where(robust, 100, round(100 - 400 * size)) * clean,
            )
            for size in ((0.05, 0.1) if pr else ())
        },
    )


def probe(run, epoch, step, lr, modes, *, sgd=True, settings=None):
    curvature = 10 / np.arange(1, modes + 1) * (1 + run.seed / 10)
    noise = 0.05 / np.arange(1, modes + 1)
    variance = stationary(curvature, noise, lr) if sgd else curvature * np.nan
    diagnostics = {"energy_ratio": 8.0 if modes > 1 else np.inf, "commutator": 0.03}
    diagnostics |= {"largest_off_diagonal": 0.004, "log_det_gap": -0.4 if sgd else np.nan}
    diagnostics |= {"alignment": np.linspace(0.9, 0.3, modes)}
    run.probes.append(
        {"epoch": epoch, "step": step, "end_of_epoch": step % STEPS == 0, "lr": lr}
        | {"modes": modes, "eigenvalues": curvature, "noise": noise, "spread": curvature / 10}
        | {"residuals": np.full(modes, 1e-4), "converged": np.ones(modes, bool)}
        | {"variance": variance, "transient_variance": 2 * variance, "seconds": 1.0}
        | {"examples": 512, "noise_batches": 129, "noise_error": 0.125}
        | diagnostics
        | {f"sampling_{name}": value / 2 for name, value in diagnostics.items()},
        settings or {"top": modes, "statistics": "batch"},
    )


def make_run(
    name="at",
    seed=0,
    *,
    best=120,
    last=100,
    epochs=12,
    done=None,
    rates=None,
    modes=3,
    every=2,
    sgd=True,
    ema=False,
    attack=PGD,
    train_data="a",
    suite="demo",
    **scoring,
):
    """Rates drop after a half and three quarters; test loss is lowest just after the first."""
    half = epochs // 2
    if rates is None:
        rates = [0.1 / 10 ** ((e >= half) + (e >= epochs * 3 // 4)) for e in range(epochs)]
    run = Run(
        name=name,
        seed=seed,
        status="finished" if done is None else "running",
        config={
            "dataset": {"name": "toy"},
            "model": {"name": "mlp"},
            "method": {"name": "pgd-at"},
            "threat": {"norm": "linf", "radius": scoring.get("radius", 8 / 255)},
            "train": {"epochs": epochs, "momentum": MOMENTUM},
        },
        provenance={
            "suite": suite,
            "hardware": "a CPU",
            "sizes": {"train": 1000},
            "fingerprints": {"train": train_data, "validation": "v", "test": "t"},
        },
    )
    for epoch, lr in list(enumerate(rates))[:done]:
        scores = {"test_robust_loss": 1 + abs(epoch - half) / epochs + seed / 100}
        scores |= {"train_robust_loss": 1 - epoch / epochs / 2}
        scores |= {"test_robust_accuracy": 0.5 - seed / 100, "test_clean_accuracy": 0.9}
        scores |= {f"ema_{key}": value / 2 for key, value in scores.items() if ema}
        row = {"epoch": epoch, "step": (epoch + 1) * STEPS, "lr": lr, "seconds": 30.0}
        row |= {"train_loss": 1 / (1 + epoch), "weight_norm": 0.01, "log_shift": float(epoch)}
        run.epochs.append(row | scores, {"attack": attack, "sizes": {"train": 100, "test": 200}})
        dropped = epoch and lr < rates[epoch - 1] / 2
        before = epoch + 1 == epochs or rates[epoch + 1] < lr / 2
        if modes and dropped:
            probe(run, epoch, epoch * STEPS + 5, lr, modes, sgd=sgd)
        if modes and (dropped or before or epoch % every == every - 1):
            probe(run, epoch, (epoch + 1) * STEPS, lr, modes, sgd=sgd)
    for weights, robust in {"best": best, "last": last}.items():
        for suffix in ("", "_ema") if ema else ("",):
            if done is None and robust is not None:
                run.evaluation[weights + suffix] = score(robust, **scoring)
                run.best_epochs |= {weights + suffix: half} if weights == "best" else {}
    return run


def also(run, norm, radius, robust, **more):
    """Add a final score under a further threat."""
    for each in run.evaluation.values():
        other = attrs.evolve(score(robust, radius=radius, pr=False, **more), norm=norm)
        each.threats[other.threat] = other
    return run


def imported(name, robust, norm="linf", radius=8 / 255):
    run = make_run(name, done=0)
    run.status, run.provenance["imported"] = "finished", True
    run.config["threat"] = {"norm": norm, "radius": radius}
    run.evaluation["last"] = attrs.evolve(score(robust, radius=radius), norm=norm)
    return run


def proved(run, name="ibp", verified=0, falsified=0, *, threat=None, only=None, **options):
    """Add a verifier that settles these images, as `flags` reads them."""
    for each in (score for key, score in run.evaluation.items() if only in (None, key)):
        under = each.by_threat[threat or each.threat]
        under.verifiers[name] = VerifierOutcome(
            verifier=json.dumps({"name": name, **options}),
            tried=under.unknown if under.verifiers else under.unbroken,
            verified=flags(verified),
            falsified=flags(falsified),
            audited=16,
        )
    return run


def smoothed(run, label="smoothing", sigma=0.25, right=150):
    """Image i has the radius i/128. After the `right` images 20 abstain, and the rest are wrong."""
    for each in also(run, "l2", 0.5, 80).evaluation.values():
        labels, abstains = each.clean.labels, flags(range(right, right + 20))
        each.threats["L2 0.5"].smoothing[label] = SmoothingOutcome(
            verifier=json.dumps({"name": "smoothing", "sigma": sigma}),
            labels=labels,
            predictions=np.where(abstains, -1, np.where(flags(right), labels, (labels + 1) % 4)),
            radii=np.where(abstains, 0, np.arange(IMAGES) / 128).astype(np.float32),
            failure_chance=0.001,
        )
    return run


def verified_by_epoch(run, verifier="ibp"):
    old, run.epochs = run.epochs, Columns()
    for i in range(old.rows):
        row = {name: old[name][i] for name in old if name != "settings"}
        row |= {"test_verified_accuracy": i / 40 + run.seed / 50, "val_verified_accuracy": i / 50}
        run.epochs.append(row, old.settings[old["settings"][i]] | {"verifier": {"name": verifier}})
    return run


def at_two_radii():
    """They meet under L∞ 0.1 alone, where `small` falls from 150 to 110 images."""
    small = also(make_run("small", radius=0.05), "linf", 0.1, 150)
    small.evaluation["last"].threats["L∞ 0.1"] = score(110, radius=0.1)
    large = make_run("large", radius=0.1, best=100)
    large.epochs["test_robust_loss"][:] = 1
    return small, large


def extended(run, cells):
    """Add `cells(row)` to each row of a run's probes."""
    old, run.probes = run.probes, Columns()
    for i in range(old.rows):
        row = {name: old[name][i] for name in old if name != "settings"}
        run.probes.append(row | cells(row), old.settings[old["settings"][i]])
    return run


def estimated(run, *, drawn=2.0, **terms):
    """Give each probe an estimated bound. A term is a number or a function of the epoch."""
    terms = {
        "training_risk": lambda epoch: 1 / (1 + epoch),
        "mode_risk": lambda epoch: 0.01 * (epoch * 5 % 7),
        "bulk_risk": 0.03,
        "weight_kl": lambda epoch: 1000 + epoch + 10 * run.seed,
        "mode_kl": lambda epoch: 0.1 * (epoch // 4),
        "bulk_kl": 1e-7,
        "concentration": 0.3,
        "confidence": 0.1,
    } | terms

    def cells(row):
        values = {k: v(row["epoch"]) if callable(v) else v for k, v in terms.items()}
        total, usable = sum(values.values()), np.isfinite(row["variance"]) & row["converged"]
        return (
            {f"estimate_{name}": float(value) for name, value in values.items()}
            | {"estimated_bound": total, "estimated_bound_error": 0.004, "vacuous": total > 9.21}
            | {"estimate_modes": usable.sum(), "estimate_transient": not row["end_of_epoch"]}
            | {"hessian_trace": 80.0, "hessian_trace_error": 2.0, "bulk_variance": 0.0025}
            | {"drawn_risk": drawn, "drawn_risk_error": drawn / 10}
            | {"classes": 4, "parameters": 1000, "reshuffled_variance": row["variance"] / 3}
        )

    return extended(run, cells)


def with_density(run, epoch, nodes, weights):
    cells = {"density_nodes": np.array(nodes, float), "density_weights": np.array(weights, float)}
    return extended(run, lambda row: cells | {"parameters": 1000} if row["epoch"] == epoch else {})


def certified(run, name="pr-1", **fields):
    known = {"bound": 0.38811, "confidence": 0.95, "loss": "pr", "perturbation": "uniform noise"}
    known |= {"norm": "linf", "radius": 0.1, "model": "mlp", "method": "noise", "prior": "initial"}
    known |= {"origin": "the random initialisation", "prior_std": 0.03, "priors": 1, "kl": 3460.0}
    known |= {"parameters": 1000, "examples": 60000, "images": "training images", "copies": 0}
    known |= {"draws": 10000, "draw_size": 16, "sampled_risk": 0.22, "training_risk": 0.235}
    known |= {"delta": 0.04, "sampling_delta": 0.01, "seed": run.seed, "seconds": 32.0}
    known |= dict.fromkeys(("proviso", "fingerprint", "settings", "environment", "posterior"), "")
    run.certificates[name] = Certificate(name=name, **known | fields)
    return run


def measured(run, name="size", /, *, epochs=None, layers=3, options=(), **outputs):
    """Add a measurement. An output is a function of the epoch; a dictionary is a vector."""
    outputs = outputs or {
        "total": lambda epoch: 10.0 + epoch + run.seed,
        "by_layer": lambda epoch: {
            f"blocks.{i}.conv": (1 + i % 7) * (1.0 + epoch + run.seed) for i in range(layers)
        },
    }
    ticks = {key: list(f(0)) for key, f in outputs.items() if isinstance(f(0), dict)}
    declared = [Output(k, f"the {k}", axis="layer" if k in ticks else None) for k in outputs]
    rows = Measured({"name": name, **dict(options)}, tuple(declared), ticks=ticks)
    for epoch in range(run.epochs.rows) if epochs is None else epochs:
        row = {k: list(f(epoch).values()) if k in ticks else f(epoch) for k, f in outputs.items()}
        row = {"epoch": epoch, "step": (epoch + 1) * STEPS, "seconds": 1.0} | row
        settings = run.epochs.settings[run.epochs["settings"][epoch]]
        rows.append(row, {"attack": settings.get("attack", PGD)})
    run.measurements[f"{name} {options}" if options else name] = rows
    return run


def vectors(run, name, scalars=(), **outputs):
    """Add one row at the last epoch. Each output is an axis, with a dictionary or an array."""
    declared = [Output(key) for key in scalars]
    declared += [Output(key, f"the {key}", axis=axis) for key, (axis, _) in outputs.items()]
    ticks = {key: list(v) for key, (_, v) in outputs.items() if isinstance(v, dict)}
    row = {key: list(v.values()) if key in ticks else v for key, (_, v) in outputs.items()}
    rows = run.measurements[name] = Measured({"name": name}, tuple(declared), ticks=ticks)
    place = {"epoch": run.epochs.rows - 1, "step": run.epochs.rows * STEPS, "seconds": 1.0}
    rows.append(place | dict(scalars) | row, {"attack": PGD})
    return run


def grown(run, layers=None, **scalars):
    """Add a split of a rise of 0.5, under another name than the built-in measurement's."""
    known = {"start_epoch": 6, "end_epoch": 11, "rise": 0.5, "rise_error": 0.02}
    known |= {"top_modes": 0.01, "other_directions": 0.48, "unexplained": 0.01}
    layers = layers or {"stem": -0.11, "head": 0.4, "running statistics": 0.2}
    return vectors(run, "split", known | scalars, by_layer=("layer", layers))


def alone(name="alone", seed=0, status="finished"):
    """A run that trains no network of its own."""
    run = make_run(name, seed, done=0)
    run.status, run.config["certify"] = status, {"loss": "pr", "alone": True}
    return run


def own_loop(name="my loop"):
    """As little as a user's own loop might record."""
    run = Run(name=name, seed=0, config={"method": {"name": "my own"}, "model": "x"}, provenance={})
    for epoch, lr in enumerate([0.1, 0.1, 0.01, 0.01]):
        run.epochs.append({"epoch": epoch, "step": (epoch + 1) * STEPS, "lr": lr}, {})
        probe(run, epoch, (epoch + 1) * STEPS, lr, 2)
    return run


def save(folder, *runs):
    for i, run in enumerate(runs):
        (place := folder / f"run{i}").mkdir(parents=True)
        write_run(place, run)
    return folder


def tables(name, *runs):
    return contents.listings()[name].tables(Study.of(runs))


def records(name, *runs):
    return [record for table in tables(name, *runs) for record in table.records()]


def answer(*runs):
    """All that the report says below its opening sentences."""
    study = Study.of(runs)
    findings = [paragraph for section in SECTIONS for paragraph in section.answer(study)]
    return " ".join([*contents.warnings(study), *findings])


def awkward():
    """One run of each kind that a report must cope with."""
    faulty, changed = make_run("faulty", modes=4), make_run("changed")
    faulty.probes["converged"][1, 1] = False
    faulty.probes["variance"][2, 0] = faulty.probes["transient_variance"][2, 0] = np.inf
    changed.epochs.settings.append({"attack": {"name": "apgd"}, "sizes": {"test": 50}})
    changed.epochs["settings"][8:] = 1
    probe(changed, 11, 12 * STEPS, 0.001, 5)
    diverged = make_run("diverged", done=3)
    diverged.status, diverged.epochs["train_robust_loss"][-1] = "diverged", np.inf
    hopeless = make_run("hopeless", best=0, last=0)
    for each in hopeless.evaluation.values():
        for pr in each.pr.values():
            pr.clean[:] = False
    auto = {"name": "autoattack"}
    hostile = {f"{HOSTILE}s": lambda epoch: {HOSTILE: epoch, "b": -np.inf}}
    named = measured(make_run(HOSTILE, ema=True), HOSTILE, **{HOSTILE: float}, **hostile)
    measured(diverged, total=lambda _: np.nan, by_layer=lambda _: dict.fromkeys("abcdefg", np.inf))
    measured(changed, layers=7)
    grown(named, {HOSTILE: 0.49})
    vectors(named, "each", a=("class", {HOSTILE: 1.0}), b=("image", np.full(9, np.nan)))
    grown(faulty, {"a": np.nan, "b": 1.0}, rise=np.nan, start_epoch=np.nan)
    measured(hopeless, epochs=[11])
    verified_by_epoch(proved(named, HOSTILE, 50, range(60, 70)), HOSTILE)
    proved(hopeless)
    smoothed(named, HOSTILE)
    return [
        certified(estimated(named), HOSTILE, proviso=HOSTILE, bound=1.0),
        estimated(faulty),
        estimated(changed, drawn=np.nan),
        estimated(diverged),
        with_density(hopeless, 5, [[0.5]], [[1]]),
        measured(estimated(own_loop()), layers=1),
        certified(alone(), prior="trained", prior_bound=0.2, test_risk=0.2),
        make_run("unborn", done=0),
        make_run("unprobed", modes=0, best=None, pr=False),
        make_run("unattacked", attacks=()),
        estimated(make_run("adamw", sgd=False), mode_risk=0, mode_kl=0),
        make_run("one mode", modes=1),
        make_run("cosine", rates=list(0.05 + 0.05 * np.cos(np.linspace(0, np.pi, 12)))),
        estimated(make_run("auto", attack=auto, attacks=(PGD, auto))),
    ]
