import codecs
from pathlib import Path

import pytest

import pacrobust as pr
from pacrobust.config.describe import label_of, to_table
from pacrobust.config.layers import Override
from pacrobust.config.settings import RunConfig
from pacrobust.config.structure import build
from pacrobust.config.suite import load_suite

HEAD = '[defaults]\ndataset = "digits"\nmodel = "mlp"\n'
TWO_RUNS = HEAD + '[runs.at]\nmethod = "pgd-at"\n[runs.awp]\nmethod = "awp"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, *sets, **options):
        path = tmp_path / "suite.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        overrides = [Override.parse(each) for each in sets]
        suite = load_suite(path, data=tmp_path / "data", overrides=overrides, **options)
        return {run.name: run.config for run in suite.runs}

    return load


def test_what_is_left_out_is_the_dynamics_recipe(load):
    config = load(TWO_RUNS)["at"]
    train = config.train
    assert (train.epochs, train.batch_size, train.drops) == (200, 128, (100, 150))
    assert (train.lr, train.momentum, train.weight_decay) == (0.1, 0.9, 5e-4)
    assert (config.threat.norm, config.threat.radius) == ("linf", 8 / 255)
    assert (config.method.attack.steps, config.probe.top, config.probe.every) == (10, 20, 5)


def test_tables_merge_key_by_key(load):
    runs = load(
        HEAD + 'train = { epochs = 7, lr = 0.3 }\nmethod = { name = "awp", size = 0.5 }\n'
        '[runs.a]\ntrain.lr = 0.2\nmethod.start_epoch = 3\n[runs.b]\nmethod = "awp"\n'
    )
    assert (runs["a"].train.epochs, runs["a"].train.lr) == (7, 0.2)
    assert (runs["a"].method.size, runs["a"].method.start_epoch) == (0.5, 3)
    assert runs["b"].method.size == 0.5


def test_naming_another_component_drops_the_options_of_the_default_one(load):
    runs = load(
        HEAD + 'method = "pgd-at"\nevaluate.attack = { steps = 3 }\n'
        '[runs.same]\nevaluate.attack = "pgd"\n[runs.other]\nevaluate.attack = "apgd"\n'
    )
    assert runs["same"].evaluate.attack.steps == 3
    assert runs["other"].evaluate.attack == pr.registry.create("attack", "apgd")


def test_options_merge_into_a_fields_own_default():
    trades = pr.registry.create("method", "trades", attack={"name": "pgd", "steps": 3})
    assert (trades.attack.steps, trades.attack.start) == (3, "gaussian")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train.epoch = 3", "train: Unknown key 'epoch'. Did you mean 'epochs'"),
        ("train.epochs = 2.5", "train.epochs: Expected a whole number"),
        ("train.epochs = true", "train.epochs: Expected a whole number"),
        ("train.epochs = 0", "epochs must be at least 1"),
        ("train.lr = nan", "train.lr: Expected a finite number"),
        ('train.lr = "1/0"', "train.lr: Expected a number"),
        ('train.nesterov = "no"', "Expected true or false"),
        ("train.drops = [150, 100]", "drops must rise"),
        ("threat.radius = 8", 'Did you mean "8/255"'),
        ("evaluate.pr.radii = [8]", 'Did you mean "8/255"'),
        ('evaluate.attacks = ["pdg"]', "Did you mean 'pgd'"),
        ("probe = { top = 20, batches = 20 }", "more than 20 batches"),
        ('threat.norm = "l2"', "Give L2 its own"),
        ('evaluate.pr.norm = "l2"', "Give L2 its own"),
        ("train = 3", "Expected a table"),
        ("trian = {}", "Did you mean 'train'"),
    ],
)
def test_a_mistake_names_its_run_and_key(load, line, message):
    with pytest.raises(pr.InputError, match="Run 'a'") as caught:
        load(f'{HEAD}[runs.a]\nmethod = "pgd-at"\n{line}\n')
    assert message in str(caught.value)


def test_a_mistake_in_a_nested_component_has_its_whole_path(load):
    with pytest.raises(pr.InputError, match=r"method\.base\.attack\.steps: Expected a whole"):
        load(HEAD + '[runs.a]\nmethod = { name = "awp", base.attack.steps = "x" }\n')


def test_set_changes_the_runs_that_have_the_key(load):
    runs = load(TWO_RUNS, "method.size=0.5", "method.attack.steps=2", "threat.radius=4/255")
    assert runs["awp"].method.size == 0.5
    assert (runs["at"].method.attack.steps, runs["awp"].method.base.attack.steps) == (2, 10)
    assert {config.threat.radius for config in runs.values()} == {4 / 255}


def test_sets_are_checked_together_and_not_one_by_one(load):
    assert load(TWO_RUNS, "probe.batches=3", "probe.top=2")["at"].probe.noise_sample == 3


def test_a_set_that_matches_no_run_is_an_error(load):
    with pytest.raises(pr.InputError, match=r"no run has this key. Did you mean 'train.epochs'"):
        load(TWO_RUNS, "train.epoch=2")


def test_a_grid_expands_to_its_product(load):
    runs = load(
        HEAD + '[runs.g]\nmethod = "awp"\ngrid = { "method.size" = [1, 2], train.lr = [3, 4] }'
    )
    found = {name: (config.method.size, config.train.lr) for name, config in runs.items()}
    assert found == {f"g-size={s}-lr={r}": (s, r) for s in (1, 2) for r in (3, 4)}


@pytest.mark.parametrize("change", ["train.lr=1", "train={lr=1}", "model.name=mlp", "model=mlp"])
def test_set_may_not_collapse_a_grid(load, change):
    grid = '[runs.g]\nmethod = "awp"\ngrid = { train.lr = [3, 4], model = ["mlp", "wrn"] }'
    assert len(load(HEAD + grid, "train.epochs=1", "model.widths=[3]")) == 4
    with pytest.raises(pr.InputError, match="all the same"):
        load(HEAD + grid, change)


def test_extends_inherits_defaults_and_chosen_runs(load):
    runs = load(
        'extends = "quickstart"\nonly = ["*-at"]\ndefaults.train.epochs = 3\n'
        'runs.mine.method = "trades"'
    )
    assert list(runs) == ["pgd-at", "mine"]
    assert {(c.train.epochs, c.threat.radius) for c in runs.values()} == {(3, 0.15)}


def test_a_suite_cannot_extend_itself(load):
    with pytest.raises(pr.InputError, match="extends itself"):
        load('extends = "suite.toml"')


def test_paths_start_from_the_file_that_gives_them(load, tmp_path):
    (tmp_path / "my base").mkdir()
    run = '[runs.{}]\nmethod = {{ name = "semi-supervised", pool = "{}" }}\n'.format
    (tmp_path / "my base" / "b.toml").write_text(HEAD + run("a", "p.npz"))
    runs = load('extends = "my base/b.toml"\n' + run("b", "p.npz") + run("c", "~/p.npz"))
    folders = [config.method.pool.parent for config in runs.values()]
    assert folders == [tmp_path / "my base", tmp_path, Path.home()]


def test_paths_in_a_built_in_suite_start_from_the_data_folder(load, tmp_path):
    pool = load('extends = "cifar10-full"')["semi-supervised"].method.pool
    assert pool.parent == tmp_path / "data"


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + TWO_RUNS.encode(),
        TWO_RUNS.replace("\n", "\r\n").encode("utf-16"),
        TWO_RUNS.replace('"pgd-at"', '"PGD_AT"'),
        TWO_RUNS + 'threat.radius = "8/255"\ntrain.lr = 1e-1\ntrain.epochs = 2e2',
    ],
)
def test_other_spellings_give_the_same_runs(load, saved):
    assert load(saved) == load(TWO_RUNS)


def test_the_stored_table_builds_the_same_config(load):
    for config in load('extends = "cifar10-full"').values():
        assert build(RunConfig, to_table(config)) == config


def test_labels_show_the_steps_and_whatever_else_is_not_default():
    attack = pr.registry.create("attack", "pgd", steps=20, objective="cw")
    assert label_of(attack) == "pgd-20 objective=cw"


@pytest.mark.parametrize("seeds", [[], [1, 1], [-1]])
def test_seeds_must_be_distinct_and_not_negative(load, seeds):
    with pytest.raises(pr.InputError, match="seeds"):
        load(TWO_RUNS, seeds=seeds)
