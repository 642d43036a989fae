import pytest

import pacrobust as pr
from pacrobust_builtin.datasets.own.spellings import cleaned, refuse_missing, warn_of_doubtful


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("cat", [" cat\u00a0", "'cat'", '"cat" ', "\u201ccat\u201d", "b'cat'", "\"' cat'\""]),
        ("12", ["12.0", "12.", "'12'", "1.200000000000000000e+01", "\uff11\uff12"]),
        *((text, [text]) for text in ["007", "1.5", "1,0", "1,000", "o'clock", "'", "2e5", "-1"]),
    ],
)
def test_a_label_has_one_spelling(expected, spellings):
    assert {cleaned(each) for each in spellings} == {expected}


@pytest.mark.parametrize("text", ["NA", "N/A", "NaN", "null", "None", "#N/A", "<NA>", "\\N", "?"])
def test_a_missing_value_is_refused_unless_it_is_stated_to_be_a_class(text):
    with pytest.raises(pr.InputError, match="missing value"):
        refuse_missing(["0", "1", text], (), "it")
    refuse_missing(["0", "1", text], [text], "it")


@pytest.mark.parametrize(
    ("classes", "phrase"),
    [
        (["Mild", "None", "Severe"], "'None'. If that marks a missing label"),
        (["none", "scratch"], "'none'. If that marks a missing label"),
        (["-1", "0", "1"], "'-1'. If that marks a missing label"),
        (["Cat", "cat", "dog"], "'Cat' and 'cat' are different classes"),
        (["01", "1", "2"], "'01' and '1' are different classes"),
        (["0", "1", "2", "inf"], "numbers, except 'inf'"),
        (["-1", "1"], None),
        (["A", "a", "c", "c++"], None),
    ],
)
def test_what_may_be_a_class_is_kept_with_a_warning(classes, phrase, caplog):
    refuse_missing(classes, (), "it")
    warn_of_doubtful(classes, "it")
    assert phrase in caplog.text if phrase else not caplog.text
