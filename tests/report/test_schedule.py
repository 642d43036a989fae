from pacrobust.report import schedule
from tests.report.synthetic import (
    make_run,
    own_loop,
)


def test_drops_are_read_from_the_rates_even_after_a_warm_up():
    assert [(d.epoch, d.step) for d in schedule.drops(own_loop())] == [(2, 100)]
    warm = make_run(epochs=6, rates=[0.03, 0.07, 0.1, 0.1, 0.05, 0.05])
    assert [drop.epoch for drop in schedule.drops(warm)] == [4]
