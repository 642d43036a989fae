"""The threats of a final score, and whether its attacks suit them."""

from collections.abc import Iterator, Sequence
from typing import Any

from pacrobust.config.describe import label_of, name_of, walk
from pacrobust.config.settings import EvaluateSettings, ThreatSettings
from pacrobust.config.structure import KeyedError, at_key

_KEY = "evaluate.threats"
_ROUNDING = 1 + 1e-9
_EXAMPLES = {"linf": "linf:8/255", "l2": "l2:0.5", "l1": "l1:12"}


def further_threats(own: ThreatSettings, settings: EvaluateSettings) -> list[ThreatSettings]:
    """Return the listed threats that are not the run's own."""
    with at_key(_KEY):
        listed = [
            ThreatSettings(norm=each.norm or own.norm, radius=each.radius)
            for each in settings.threats
        ]
    names = [_text(each) for each in listed]
    if twice := [name for name in names if names.count(name) > 1]:
        raise KeyedError(_KEY, f"{twice[0]} is listed twice. Remove one.")
    return [each for each in listed if _text(each) != _text(own)]


def check_threats(own: ThreatSettings, settings: EvaluateSettings) -> None:
    """Refuse a list of threats that would give no figure, or one from a crippled attack."""
    further = further_threats(own, settings)
    verified = {norm for each in settings.verifiers for norm in each.norms}
    if {each.norm for each in further} - verified and not (settings.attacks or settings.curve):
        raise KeyedError(_KEY, "There is no attack to run under them. Add one to evaluate.attacks.")
    for verifier in settings.verifiers:
        if not {each.norm for each in (own, *further)} & set(verifier.norms):
            example = _EXAMPLES.get(next(iter(verifier.norms), ""), "NORM:RADIUS")
            raise KeyedError(
                "evaluate.verifiers",
                f"{_proves(verifier)}, and no threat is in it. Add one, as with threats = "
                f'["{example}"] or --threat {example}.',
            )
    for threat in further:
        for problem in misfit_steps(settings.attacks, own, threat):
            raise KeyedError(_KEY, problem)


def check_epoch_verifier(own: ThreatSettings, settings: EvaluateSettings) -> None:
    """Refuse a verifier for each epoch that has no proof in the norm that is trained for."""
    if settings.verifier and own.norm not in settings.verifier.norms:
        raise KeyedError(
            "evaluate.verifier",
            f"{_proves(settings.verifier)}, and each epoch is scored under {_text(own)}. Set it "
            'to "none", or change the threat\'s norm.',
        )


def check_norm(settings: object, key: str, norm: str) -> None:
    """Refuse an attack at or below these settings that was not made for this norm.

    One that predates L1 would take it for L2, and give a figure that is far too high.
    """
    # From the inside out, since a wrapper only passes on what its base says.
    for place, each in reversed(list(walk(settings, key)) if norm == "l1" else []):
        if getattr(each, "component_kind", None) == "attack" and not each.supports_l1:
            raise KeyedError(
                place,
                f"The attack '{name_of(each)}' does not support the L1 norm. Use one that does, "
                "such as apgd. If it is your own, step along threat.direction, end with "
                "threat.project, and give its class supports_l1 = True.",
            )


def misfit_steps(
    attacks: Sequence[Any], meant_for: ThreatSettings, threat: ThreatSettings
) -> Iterator[str]:
    """Describe each attack whose stated `step_size` does not carry over to this threat.

    It does in the same norm, if a step is at most half the radius and all of them cross the ball.
    """
    if _text(threat) == _text(meant_for):
        return
    for _, attack in walk(tuple(attacks)):
        size = getattr(attack, "step_size", None)
        if not isinstance(size, int | float) or not threat.radius:
            continue
        reach = size * getattr(attack, "steps", 1) * _ROUNDING
        fits = 2 * size <= threat.radius * _ROUNDING and reach >= 2 * threat.radius
        if threat.norm != meant_for.norm or not fits:
            yield (
                f"The step_size of '{label_of(attack)}' was set for {_text(meant_for)}, and would "
                f"make it a weak attack under {_text(threat)}. Remove step_size, so that it "
                "follows each radius."
            )


def _proves(verifier: Any) -> str:
    return f"The verifier '{name_of(verifier)}' has proofs only in {' or '.join(verifier.norms)}"


def _text(threat: ThreatSettings) -> str:
    return f"{threat.norm}:{threat.radius:g}"
