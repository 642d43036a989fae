import pytest

from pacrobust.errors import InputError
from pacrobust.report.study import Study
from tests.report.synthetic import (
    make_run,
)


def test_different_recipes_are_never_pooled():
    with pytest.raises(InputError, match="trained differently"):
        Study.of([make_run("a", 0), make_run("a", 1, train_data="other")])
