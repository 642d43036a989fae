from pacrobust.config.settings import RunConfig
from pacrobust.measuring import schedule


def test_the_recipe_probes_every_fifth_epoch_and_around_the_drops():
    steps = schedule.probe_steps(RunConfig(dataset="digits", model="mlp", method="awp"), 391)
    epochs = {*range(4, 200, 5), *range(98, 103), *range(148, 153), 198, 199}
    within = {drop * 391 + later for drop in (100, 150) for later in (5, 20)}
    assert steps == {(epoch + 1) * 391 for epoch in epochs} | within
