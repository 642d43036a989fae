import attrs
import pytest

from tests.testing.variants import Exact, fails


@pytest.mark.parametrize(
    ("hint", "default", "value", "phrase"),
    [
        (object, len, len, "cannot be written to"),
        (int, 0.5, 0.5, "Expected a whole number"),
        (int | None, 3, None, "comes back from a run's config as 3"),
    ],
)
def test_options_that_a_config_would_lose(hint, default, value, phrase):
    cls = attrs.make_class(
        "Odd", {"x": attrs.field(default=default, type=hint)}, (Exact,), frozen=True
    )
    fails(cls(x=value), "options", phrase)
