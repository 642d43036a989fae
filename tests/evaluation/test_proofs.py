import pytest
import torch

import pacrobust as pr
from pacrobust.evaluation.proofs import checked_proof
from tests.measuring.provers import Beyond, Smoothed

IMAGES = torch.full((2, 1, 1, 2), 0.95)
FLAGS, CLASSES, RADII = torch.tensor([True, False]), torch.tensor([1, -1]), torch.tensor([0.3, 0])


def smoothed(predictions=CLASSES, radii=RADII):
    return pr.Proof(FLAGS, predictions=predictions, radii=radii)


@pytest.mark.parametrize(
    ("verifier", "proof", "message"),
    [
        (Beyond, FLAGS, "Return pr.Proof"),
        (Beyond, pr.Proof(FLAGS.float()), "bool tensor"),
        (Beyond, pr.Proof(FLAGS[:, None]), r"shape \(2,\)"),
        (Beyond, smoothed(), "is_smoothing"),
        (Beyond, pr.Proof(FLAGS, counterexamples=IMAGES[:1]), "of shape"),
        (Beyond, pr.Proof(FLAGS, counterexamples=IMAGES - 0.101), "outside the ball"),
        (Beyond, pr.Proof(FLAGS, counterexamples=IMAGES + 0.1), "pixel range"),
        (Beyond, pr.Proof(FLAGS, counterexamples=IMAGES * torch.nan), "outside the ball"),
        (Smoothed, smoothed(predictions=None), "must give `predictions`"),
        (Smoothed, smoothed(predictions=RADII), "integer classes"),
        (Smoothed, smoothed(radii=None), "must give `radii`"),
        (Smoothed, smoothed(radii=-RADII), "at least 0"),
        (Smoothed, smoothed(radii=RADII * torch.inf), "finite"),
        (Smoothed, smoothed(radii=RADII + 1), "0 where it abstains"),
    ],
)
def test_a_malformed_proof_is_refused(verifier, proof, message):
    with pytest.raises(pr.PacrobustError, match=message):
        checked_proof(verifier(), proof, IMAGES, pr.Threat(radius=0.1))
