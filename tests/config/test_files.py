import pytest

import pacrobust as pr
from pacrobust.config.suite import load_suite


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[runs.eps-0.1]\nmethod = "pgd-at"', r'Write \[runs\."eps-0\.1"\]'),
        ('[runs.eps-8/255]\nmethod = "pgd-at"', "name with other than letters"),
        ("[runs.a]\ntrain.nesterov = True", "writes true in lower case"),
        ("[runs.a]\ntrain = { augment = None }", "TOML has no None"),
        ("[runs.a]\ntrain.lr = .1", "a digit on each side"),
        ("[runs.a]\n[runs.a]", "Give each once"),
        ("[runs.a]\nthreat.radius = 8/255", "fractions need quotes"),
    ],
)
def test_the_advice_names_the_real_mistake(tmp_path, text, advice):
    (tmp_path / "suite.toml").write_text(text)
    with pytest.raises(pr.InputError, match=advice):
        load_suite(tmp_path / "suite.toml", data=tmp_path)
