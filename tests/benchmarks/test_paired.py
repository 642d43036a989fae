import numpy as np

from benchmarks.at_pr.paired import Mean


def test_the_interval_covers_a_difference_that_varies_with_seed_and_image():
    generator, covered = np.random.default_rng(0), []
    for _ in range(600):
        seeds, images = generator.normal(0, 0.05, (3, 1)), generator.normal(0, 1, 400)
        shared, among = generator.normal(0, 5, (3, 400)), generator.random(400) < 0.5
        among = np.tile(among, (3, 1))
        gap = Mean.of(shared + seeds + images + 2, among) - Mean.of(shared, among)
        covered.append(abs(gap.by_seed.mean() - 2) < gap.half_width)
    assert 0.92 < np.mean(covered) < 0.985
