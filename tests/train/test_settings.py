import codecs

import pytest

from canfield_env import Payout, Rules
from canfield_train import Settings, sweep
from canfield_train.runs.config import read_config, write_config
from canfield_train.sweeps.sweep import Plan
from tests.helpers import ROOT


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "my.toml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_config(tmp_path / "my.toml")

    return read


@pytest.mark.parametrize(
    "content",
    [
        "steps = 1e6\nseed = 3",
        "steps = 1_000_000\r\nseed = 3\r\n",
        "steps = 1000000\rseed = 3",
        "steps\u00a0=\u00a01000000\nseed = 3.0 # três",
        codecs.BOM_UTF8 + b"steps = 1000000\nseed = 3",
        "steps = 1000000\r\nseed = 3".encode("utf-16"),
    ],
)
def test_file_as_people_save_it_is_read(read, content):
    assert read(content)[0] == Settings(steps=10**6, seed=3)


def test_written_settings_read_back_equal(tmp_path):
    settings = Settings(rules=Rules("runs", True, 2, 4, "fan", Payout(1, 2.5, 9)), minutes=0.5)
    write_config(tmp_path / "my.toml", settings)
    assert read_config(tmp_path / "my.toml") == (settings, {})


def test_rules_table_varies_a_preset(read):
    rules = read("[rules]\npreset = 'casino'\ndraw = 1")[0].rules
    assert rules == Rules.preset("casino", draw=1)
    rules = read("[rules]\npreset = 'casino'\npayout.stake = 52")[0].rules
    assert rules.payout == Payout(52, 5, 2500)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("learning-rat = 0.1", "unknown key 'learning-rat'; the nearest is 'learning_rate'"),
        ("[rules]\ndraws = 1", "nearest is 'draw'"),
        ("[rules.payout]\nsteak = 1", "nearest is 'stake'"),
        ("draw = 1", r"put it in a \[rules\] table"),
        ("steps = 1.5", "steps must be an integer"),
        ("steps = true", "steps must be an integer"),
        ("steps = 5\nminutes = 5", "not both"),
        ("minutes = nan", "minutes must be a number"),
        ("gamma = 1.5", "gamma must be a number from 0 to 1"),
        ("policy_layers = []", "policy_layers"),
        # A last batch of one gives NaNs.
        ("num_envs = 1025\nn_steps = 1", "batch_size .* must divide"),
        ("n_steps = 4096", "limit of 4 GiB"),
        ("format_version = 3", "newer"),
        ("steps = ", "line 1|end of document"),
    ],
)
def test_mistake_is_named_with_its_file(read, content, cause):
    with pytest.raises(ValueError, match=rf"my\.toml: .*({cause})"):
        read(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("sweep.seed = 3", "nearest is 'seeds'"),
        ("sweep.seeds = [1, 1]", "different seeds"),
        ("sweep.trials = 3", "says what to search"),
        ("sweep.search.gama = [1]", "nearest is 'gamma'"),
        ("sweep.search.gamma = [2]", "gamma must be"),
        ("sweep.search.gamma = {low = 1, high = 0.5}", "low < high"),
        ("sweep.search.gamma = {low = 0, high = 1, log = true}", "0 < low"),
        ("sweep.search.seed = [1, 2]", "cannot be searched"),
        ("sweep.search.actions = ['piles', 'cards']", "cannot be searched"),
    ],
)
def test_mistake_in_a_sweep_is_named(tmp_path, content, cause):
    (tmp_path / "my.toml").write_text(content)
    with pytest.raises(ValueError, match=rf"my\.toml: .*{cause}"):
        sweep(tmp_path / "my.toml", tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_example_sweep_is_sound():
    assert Plan.parse(*read_config(ROOT / "configs" / "sweep.toml")).trials == 20


@pytest.mark.library
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"])
def test_accented_path_reads_alike_in_every_encoding(read, encoding):
    assert read('deal_file = "données.txt"'.encode(encoding))[0].deal_file.endswith("données.txt")
