import codecs
import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pacrobust as pr
from pacrobust.config.layers import Override, keys_of
from pacrobust.config.suite import load_suite
from pacrobust.suites import size_checks
from pacrobust.suites.suite_run import SuiteRun
from tests.small import SUITE

PLAIN = '[defaults]\ndataset = "digits"\nmodel = "mlp"\n[runs."müller 实验"]\nmethod = "pgd-at"\n'


@pytest.fixture(scope="module")
def prepare(tmp_path_factory):
    """Do all that the command does before the first run starts."""
    folder = tmp_path_factory.mktemp("a folder")

    def prepare(content, *sets):
        path = folder / "suite.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        overrides = [Override.parse(text) for text in sets]
        return SuiteRun.prepare(path, out=folder / "out", data=folder, overrides=overrides)

    return prepare


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + PLAIN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF16_BE + PLAIN.encode("utf-16-be"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.encode("utf-32"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("digits", "Digits").replace("pgd-at", " PGD_at ") + 'threat.norm = "Linf"',
        PLAIN + f"# {'.' * 500}\n",
    ],
)
def test_files_as_people_save_them_give_the_same_run(prepare, saved):
    (job,), (expected,) = prepare(saved).jobs, prepare(PLAIN).jobs
    assert job == expected
    assert job.folder.name == "müller 实验-seed0"


@pytest.mark.parametrize(
    ("typed", "radius"), [('"8/255"', 8 / 255), ("0.031", 0.031), ("1e-1", 0.1)]
)
def test_a_radius_is_taken_as_typed(prepare, typed, radius):
    assert prepare(f"{PLAIN}threat.radius = {typed}").jobs[0].config.threat.radius == radius


def test_the_suite_the_data_and_the_output_may_start_from_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my suite.toml").write_text(PLAIN, encoding="utf-8")
    suite_run = SuiteRun.prepare("~/my suite.toml", out="~/my runs", data="~/my data")
    assert (suite_run.out, suite_run.datasets.root) == (tmp_path / "my runs", tmp_path / "my data")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (PLAIN.encode("cp1252", "ignore"), "line 4, is not UTF-8"),
        (PLAIN.encode() + "train.lr = 1\n".encode("utf-16-le"), "(?s)line 6.*UTF-16"),
        (PLAIN + "train.lr\u00a0= 1", "(?s)line 6.*no-break space"),
        (PLAIN + "model = \u201cmlp\u201d", "(?s)line 6.*left double quotation mark"),
        (PLAIN + "threat.radius = 8/255", "(?s)line 6.*need quotes"),
        (f"```toml\n{PLAIN}```", "backticks"),
        (PLAIN + "train.Epochs = 3", "Unknown key 'Epochs'. Did you mean 'epochs'"),
        (PLAIN + 'train.lr = "0,1"', "train.lr: Expected a number"),
        (PLAIN + '[runs."a\\u0000"]', "control character"),
        ('extends = "a\\u0000.toml"', "Expected a path"),
        ('extends = "~nobody-at-all/a.toml"', "Cannot read"),
        (f'extends = "{"a" * 300}.toml"', "too long"),
        (PLAIN + 'evaluate.attacks = [{ name = "pgd", step_size = 2 }]', 'attacks: .*"2/255"'),
        ("", "no runs"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(prepare, saved, message):
    with pytest.raises(pr.InputError, match=message):
        prepare(saved)


PAST_LIMITS = {
    "size": ("#" * (1 << 20) + "\n", "1 MiB"),
    "brackets": ("x = " + "[" * 100_000, "levels deep"),
    "tables": ("x = " + "{a=" * 40 + "1" + "}" * 40, "levels deep"),
    "dots": ("a." * 400_000 + "a = 1", "levels deep"),
    "digits": ("train = 0x" + "f" * 5000, "63 bits"),
    "grid": ("grid = {" + ",".join(f"k{i} = [1, 2]" for i in range(60)) + "}", "limit is 10,000"),
    "epochs": ("train.epochs = 1e15", "train.epochs: .* limit of 100,000"),
    "steps": ("train = { epochs = 100000, batch_size = 1 }", "steps, and the limit"),
    "real": ("train.warmup = 1e308", "train.warmup: .* limit"),
    "batches": ("probe.batches = 1e12", "probe.batches: .* limit"),
    "stride": ('model = { name = "preact-resnet", stem_stride = 1e5 }', "limit of 2,000"),
    "wide": ("model.widths = [1e6, 1e6]", "10,000,000,000 parameters"),
    "deep": ('model = { name = "wrn", depth = 60004 }', "model.depth: .* limit of 2,000"),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_what_is_past_a_limit_is_refused(prepare, name):
    line, message = PAST_LIMITS[name]
    with pytest.raises(pr.InputError, match=message):
        prepare(PLAIN + line)


def test_a_model_of_too_many_tensors_is_refused(prepare, monkeypatch):
    monkeypatch.setattr(size_checks, "MAX_TENSORS", 5)
    prepare(PLAIN + "model.widths = [4]")
    with pytest.raises(pr.InputError, match="in 5 tensors"):
        prepare(PLAIN + "model.widths = [4, 4]")


def test_a_chain_of_files_has_a_limit(tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.toml").write_text(f'extends = "{number + 1}.toml"')
    with pytest.raises(pr.InputError, match="more than 32 files"):
        load_suite(tmp_path / "0.toml", data=Path())


METHODS = ["pgd-at", "trades", "awp", "semi-supervised", "at-pr"]
KEYS = sorted(
    {
        key
        for name in METHODS
        for key in keys_of({"dataset": "digits", "model": "mlp", "method": name})
    }
)
# Other datasets would be downloaded, and other models are slow to build.
NAMES = [*METHODS, "digits", "mlp", "pgd", "apgd", "lanczos", "l2", "pr", "given", "cosine", "crop"]
ODD = ["", " ", "~", "~x", "/", "..", "8/255", "1/0", "1e999", "nan", "a\0", "a" * 300, "[z-a]*"]
EDGES = [0, -1, 2**31, 2**63 - 1, 2**63, 10**30, 1e308, 5e-324, 1e12, 0.5]

texts = st.sampled_from(NAMES + ODD) | st.text(max_size=4).filter(lambda text: not text.isalnum())
keys = st.sampled_from(KEYS)
parts = keys.map(lambda key: key.rpartition(".")[2]) | st.sampled_from(["name", "grid"]) | texts
numbers = st.sampled_from(EDGES) | st.integers(-2, 70) | st.floats()
values = st.recursive(
    numbers | texts | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(parts | keys, inner, max_size=3),
    max_leaves=4,
)
fuzz = settings(max_examples=200, suppress_health_check=list(HealthCheck))


def spelt(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spelt(k)} = {spelt(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(spelt, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


@contextlib.contextmanager
def only_deliberate_errors():
    """Fail on any error but InputError, and on one that merely rewords an unexpected exception."""
    try:
        yield
    except pr.InputError as error:
        if "Nothing has started" in str(error) or "Correct that component" in str(error):
            raise


@fuzz
@given(
    st.sampled_from(METHODS), st.lists(st.tuples(keys, numbers | values), min_size=1, max_size=2)
)
def test_no_set_ends_in_a_traceback(prepare, method, changes):
    with only_deliberate_errors():
        prepare(SUITE, f"method={method}", *(f"{key}={spelt(value)}" for key, value in changes))


@fuzz
@given(keys | st.text(max_size=8), st.text(st.characters(exclude_categories=["L"]), max_size=8))
def test_no_raw_set_ends_in_a_traceback(prepare, key, text):
    with only_deliberate_errors():
        prepare(SUITE, f"{key}={text}")


@fuzz
@given(
    st.sampled_from(["description", "extends", "only", "seeds", "runs", "defaults", None, None]),
    values,
    texts,
    keys | keys.map("grid.{}".format) | st.sampled_from(["grid", "optional"]),
    values | st.lists(values, max_size=3),
)
def test_no_suite_file_ends_in_a_traceback(prepare, top, top_value, name, key, value):
    head = f"{top} = {spelt(top_value)}\n" if top else ""
    run = f'[runs.{spelt("x" + name)}]\nmethod.name = "awp"\n{key} = {spelt(value)}\n'
    with only_deliberate_errors():
        prepare(head if top in ("runs", "defaults") else head + SUITE + run)


@fuzz
@given(st.integers(0, len(SUITE)), st.integers(0, 9), st.binary(max_size=3))
def test_no_garbled_file_ends_in_a_traceback(prepare, start, length, inserted):
    with only_deliberate_errors():
        prepare(SUITE.encode()[:start] + inserted + SUITE.encode()[start + length :])
