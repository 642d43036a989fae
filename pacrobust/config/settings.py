"""The tables of a run. The defaults are the dynamics paper's recipe."""

from typing import Any, Literal

import attrs

from pacrobust.config.norms import SYMBOLS, NormName
from pacrobust.config.options import component, option
from pacrobust.errors import InputError

Augmentation = Literal["crop", "flip", "cutout", "cutmix"]
Statistics = Literal["batch", "running"]
Selection = Literal[
    "robust-accuracy", "balanced-accuracy", "worst-class-accuracy", "robust-loss", "clean-accuracy"
]


@attrs.frozen(kw_only=True)
class ThreatSettings:
    """The set of perturbations that an adversary may choose from."""

    norm: NormName = option("linf", "The norm that measures a perturbation.")
    radius: float = option(8 / 255, "The largest perturbation; pixels run from 0 to 1.", at_least=0)

    def __attrs_post_init__(self) -> None:
        if self.norm not in SYMBOLS:
            known = " or ".join(map(repr, SYMBOLS))
            raise InputError(f"{self.norm!r} is no norm that pacrobust knows. Use {known}.")
        if self.norm == "linf" and self.radius >= 1:
            raise InputError(
                f"An L∞ radius of {self.radius:g} covers every image, since pixels run from 0 to "
                f'1. Did you mean "{self.radius:g}/255"?'
            )


@attrs.frozen(kw_only=True)
class TrainSettings:
    """The optimiser, its schedule, and what is done to each batch."""

    epochs: int = option(200, "Passes over the training images; they count from 0.", at_least=1)
    batch_size: int = option(128, "Images a step. An epoch's last batch may be short.", at_least=1)
    optimizer: Literal["sgd", "adamw"] = option("sgd", "Only plain SGD has a posterior variance.")
    lr: float = option(0.1, "The peak learning rate.", above=0)
    momentum: float = option(0.9, "SGD's momentum, or AdamW's β₁.", at_least=0, below=1)
    nesterov: bool = option(False, "Use Nesterov's momentum with SGD.")
    weight_decay: float = option(5e-4, "Applied to every parameter.", at_least=0)
    schedule: Literal["step", "cosine", "one-cycle"] = option(
        "step", "`one-cycle` rises linearly over 40% of the steps, then falls linearly to 0."
    )
    drops: tuple[int, ...] = option(
        (100, 150), "The first epochs at each lower rate of the `step` schedule.", at_least=1
    )
    drop_factor: float = option(0.1, "What a drop multiplies the rate by.", above=0, at_most=1)
    warmup: float = option(0.0, "Epochs over which the rate rises linearly from 0.", at_least=0)
    label_smoothing: float = option(0.0, "Share spread over all classes.", at_least=0, below=1)
    augment: tuple[Augmentation, ...] | None = option(None, "Unset: the dataset's own.")
    ema: float = option(
        0.0, "Decay a step of an average of the weights, scored too. 0: none.", at_least=0, below=1
    )
    keep: tuple[int, ...] = option((), "Also save these epochs' weights.", at_least=0)
    precision: Literal["auto", "float32", "bfloat16"] = option(
        "auto", "Of training alone. `auto` is bfloat16 on hardware that has it, and is stored."
    )

    def __attrs_post_init__(self) -> None:
        if self.nesterov and (self.optimizer != "sgd" or self.momentum == 0):
            raise InputError('nesterov needs optimizer = "sgd" and a momentum above 0.')
        if list(self.drops) != sorted(set(self.drops)):
            raise InputError(f"drops must rise, as in [100, 150]; got {list(self.drops)}.")
        if self.warmup and self.schedule == "one-cycle":
            raise InputError("The one-cycle schedule warms up by itself. Remove warmup.")


@attrs.frozen(kw_only=True)
class ProbeSettings:
    """When and how curvature and gradient noise are measured."""

    every: int = option(
        5, "Probe after every so many epochs, and after the last. 0: never.", at_least=0
    )
    at: tuple[int, ...] = option((), "Also probe after these epochs.", at_least=0)
    around_drops: int = option(
        2,
        "Also probe the epochs this near to a drop, and as many at the end. With 0, only the "
        "last epoch before each drop.",
        at_least=0,
    )
    after_drops: tuple[int, ...] = option(
        (5, 20), "Also probe this many steps after each drop, to see the transient.", at_least=1
    )
    top: int = option(20, "How many of the largest eigenvalues to find.", at_least=1)
    batches: int | None = option(
        None, "Batches in the Hessian's sample. Unset: 128, or one epoch if shorter.", at_least=1
    )
    noise_batches: int | None = option(
        None, "Batches that measure gradient noise. Unset: `batches` if set, or 128.", at_least=2
    )
    estimator: Any = component("estimator", "lanczos", "The eigenvalue solver.")
    start: Literal["random", "gradient"] = option(
        "random",
        "The solver's first vector. The sample's gradient saves a few products at a small `top`.",
        omit_if_default=True,
    )
    precision: Literal["float32", "tf32"] = option(
        "float32",
        "Of the probe's attacks, gradients and Hessian-vector products. A device without TF32 uses "
        "float32.",
        omit_if_default=True,
    )
    tolerance: float = option(
        0.01, "A mode has converged if ‖Hv − λv‖/|λ| is at most this.", above=0
    )
    statistics: Statistics = option("batch", "Batch norm's; SGD steps under `batch`.")
    loss: Literal["method", "cross-entropy"] = option(
        "method", "The method's own loss, or cross-entropy under PGD-10 to compare methods on one."
    )
    trace_vectors: int = option(
        32,
        "Random vectors for Tr H, shared among the batches, at least two each. 0: no estimated "
        "bound.",
        at_least=0,
    )
    prior_std: float = option(0.05, "s, the spread of the estimated bound's prior.", above=0)
    draws: int = option(
        8, "Pairs of weights drawn from that bound's posterior and attacked anew.", at_least=0
    )
    density: int = option(
        0, "Lanczos steps, from each start, for the spectral density. 0: none.", at_least=0
    )
    density_starts: int = option(4, "Random starts for the spectral density.", at_least=1)

    def __attrs_post_init__(self) -> None:
        if self.every and self.noise_sample <= self.top:
            raise InputError(
                f"The noise of {self.top} modes needs more than {self.top} batches, not "
                f"{self.noise_sample}. Raise batches or noise_batches, or lower top."
            )

    @property
    def noise_sample(self) -> int:
        return self.noise_batches or self.batches or 128


@attrs.frozen(kw_only=True)
class PrSettings:
    """Probabilistic robustness: how often a random perturbation changes the answer."""

    norm: NormName = option("linf", "The norm of the radii, whatever the threat's.")
    radii: tuple[float, ...] = option(
        (0.03, 0.08, 0.1, 0.12, 0.15), "PR is measured at each.", above=0
    )
    draws: int = option(100, "Perturbations of each image at each radius. 0: no PR.", at_least=0)
    noise: Any = component("attack", "random", "Draws the perturbations.")
    levels: tuple[float, ...] = option(
        (0.2, 0.1, 0.05, 0.01), "Report the share of images with PR ≥ 1 − level.", above=0, below=1
    )
    strict: bool = option(
        False, "Count PR > 1 − level instead, as the AT-PR authors do.", omit_if_default=True
    )
    size: int | None = option(None, "Test images. Unset: all of them.", at_least=1)

    def __attrs_post_init__(self) -> None:
        for radius in self.radii:
            ThreatSettings(norm=self.norm, radius=radius)


@attrs.frozen(kw_only=True)
class EvaluateSettings:
    """What is scored after each epoch and at the end."""

    every: int = option(
        1, "Score every so many epochs, and the last. 0: never, so no `best`.", at_least=0
    )
    attack: Any = component("attack", "pgd", "The attack of the scores after each epoch.")
    validation: int | None = option(
        None,
        "Images held out of training. Unset: the dataset's own, or a tenth up to 1,000.",
        at_least=0,
    )
    train_size: int | None = option(
        None, "Training images that are scored. Unset: up to 1,000.", at_least=1
    )
    test_size: int | None = option(
        None, "Test images scored after each epoch. Unset: all of them.", at_least=1
    )
    best_by: Selection = option("robust-accuracy", "The validation score that chooses `best`.")
    attacks: tuple[Any, ...] = component(
        "attack", [{"name": "pgd", "steps": 20}], "The final attacks, on `best` and `last`."
    )
    pr: PrSettings = option(attrs.Factory(PrSettings), "The final probabilistic robustness.")


@attrs.frozen(kw_only=True)
class CertifySettings:
    """A PAC-Bayes-kl certificate for a randomised network. It is off until `loss` is given."""

    loss: Literal["pr", "attack", "none"] | None = option(
        None, "Certify the error under `noise`, or under `attack`. Unset or `none`: no certificate."
    )
    noise: Any = component("attack", "random", "Draws the perturbations of the loss `pr`.")
    attack: Any = component("attack", "pgd", "Is run on each drawn network for the loss `attack`.")
    norm: NormName | None = option(None, "Of the certified ball. Unset: the threat's.")
    radius: float | None = option(None, "Of the certified ball. Unset: the threat's.", at_least=0)
    method: Any = component("method", None, "Trains the prior and the posterior. Unset: the run's.")
    prior: Literal["initial", "trained", "given"] = option(
        "initial",
        "The prior's centre: the random initialisation, a network trained by the `train` table on "
        "a share of the images, or the run's own `weights`.",
    )
    prior_share: float = option(0.5, "The images that a `trained` prior takes.", above=0, below=1)
    weights: str = option("last", "The `given` prior: `last`, `best`, `epoch-99` and so on.")
    prior_std: float | None = option(
        None, "The prior's spread in each weight. Unset: 0.03 if `initial`, else 0.003.", above=0
    )
    grey: float | None = option(
        None, "The pixel value that the network reads as 0. Unset: 0.5.", at_least=0, at_most=1
    )
    priors: int = option(1, "How many settings this one was chosen from; costs ln J.", at_least=1)
    images: Literal["train", "spare", "test"] | None = option(
        None, "What is certified. Unset: `train`, or for a `given` prior those beyond `train_size`."
    )
    unseen: bool = option(
        False, "Your word that weights trained elsewhere never saw the certified images."
    )
    epochs: int = option(10, "Of the posterior. 0: certify the prior itself.", at_least=0)
    batch_size: int = option(250, "Images in each of the posterior's steps.", at_least=1)
    lr: float = option(0.02, "Adam's first rate, in units of `prior_std`. It falls to 0.", above=0)
    kl_weight: float = option(1.0, "Scales KL in training, never in the bound.", at_least=0)
    draws: int = option(10_000, "Networks drawn to measure the training risk.", at_least=1)
    draw_size: int = option(16, "Images that each drawn network is scored on.", at_least=1)
    confidence: float = option(
        0.95, "The probability that the certificate holds.", at_least=0.5, at_most=0.999999999
    )
    alone: bool = option(False, "Make the certificate, and do not train the run's own network.")

    def __attrs_post_init__(self) -> None:
        if self.norm and self.radius is not None:
            ThreatSettings(norm=self.norm, radius=self.radius)
        if self.weights != "last" and self.prior != "given":
            raise InputError(f'weights = "{self.weights}" needs prior = "given".')
        if self.grey is not None and self.prior == "given":
            raise InputError('prior = "given" keeps its own normalisation. Remove grey.')
        if self.alone and self.prior == "given":
            raise InputError('prior = "given" needs the network that `alone` skips. Remove one.')

    @property
    def wanted(self) -> bool:
        return self.loss in ("pr", "attack")

    @property
    def skips_network(self) -> bool:
        return self.wanted and self.alone


@attrs.frozen(kw_only=True)
class CudaSettings:
    """How CUDA chooses its kernels. Other devices ignore this, and it may change at a resume."""

    deterministic: bool = option(
        False, "Use only deterministic kernels, so that a run repeats bit for bit on one GPU model."
    )
    autotune: bool = option(
        False, "Let cuDNN time its algorithms while the run trains (`cudnn.benchmark`)."
    )

    def __attrs_post_init__(self) -> None:
        if self.deterministic and self.autotune:
            raise InputError(
                "The autotuner chooses by timing, so a run with it does not repeat. Turn off "
                "autotune or deterministic."
            )


@attrs.frozen(kw_only=True)
class RunConfig:
    """Everything that a suite file says about one run, except its seed."""

    dataset: Any = component("dataset", doc="`pacrobust list dataset` shows the choices.")
    model: Any = component("model", doc="`pacrobust list model` shows the choices.")
    method: Any = component("method", doc="`pacrobust list method` shows the choices.")
    threat: ThreatSettings = attrs.Factory(ThreatSettings)
    train: TrainSettings = attrs.Factory(TrainSettings)
    probe: ProbeSettings = attrs.Factory(ProbeSettings)
    evaluate: EvaluateSettings = attrs.Factory(EvaluateSettings)
    certify: CertifySettings = attrs.Factory(CertifySettings)
    measure: tuple[Any, ...] = component(
        "measurement", [], "`pacrobust list measurement` shows the choices.", omit_if_default=True
    )
    cuda: CudaSettings = option(CudaSettings(), omit_if_default=True)

    def __attrs_post_init__(self) -> None:
        if self.certify.loss is None and self.certify != CertifySettings():
            raise InputError('certify needs its loss. Add loss = "pr" or loss = "attack".')
