from tests.report.synthetic import (
    make_run,
    records,
)


def test_diagnostics_and_modes_carry_what_sampling_gives():
    (row,) = records("diagnostics", make_run())
    assert (row["commutator"], row["sampling_commutator"]) == (0.03, 0.015)
    mode = records("modes", make_run())[0]
    assert (mode["images"], mode["between_halves"], mode["relative_error"]) == (512, 1, 0.125)
