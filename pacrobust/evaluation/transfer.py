"""Crafting points on one network, and judging them on another."""

from pathlib import Path

import numpy as np

from pacrobust.core.data import Split
from pacrobust.core.interfaces import Attack
from pacrobust.core.source import SplitSource
from pacrobust.core.threat import Threat
from pacrobust.evaluation.judge import Judge
from pacrobust.evaluation.passes import BATCH_SIZE
from pacrobust.results.outcomes import Flags


def craft(judge: Judge, images: Split, attack: Attack, threat: Threat, file: Path) -> None:
    """Attack every image to the attack's end, and write the points to a file as raw float32."""
    with file.open("wb") as out:
        for start in range(0, len(images), BATCH_SIZE):
            batch = images.take(np.arange(start, min(start + BATCH_SIZE, len(images))))
            source = SplitSource(batch, judge.network.device, resident=False)
            points = judge.adversarial(source, attack, threat, "transfer", start)
            out.write(points.float().cpu().numpy().tobytes())
            judge.tick()


def survivors(judge: Judge, images: Split, file: Path, clean: Flags) -> Flags:
    """Say which images are correct at the crafted points, and `clean` too.

    A random network gets one draw at each point, since demanding two would bias its accuracy.
    """
    points = np.memmap(file, np.float32, "r", shape=(len(images), *images.shape))
    source = SplitSource(Split(points, images.read_labels()), judge.network.device, resident=False)
    correct = judge.clean(source).correct
    return correct if judge.is_random(source) else correct & clean
