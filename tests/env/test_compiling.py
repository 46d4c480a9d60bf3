"""The cache, the self-check, and numba's traps."""

import os
import shutil
import subprocess

import llvmlite.binding
import numba
import numpy as np
import pytest
from numba.core.caching import NullCache
from numba.core.cpu import CPUTargetOptions

from canfield_env import Game
from canfield_env.engine.core import cache
from canfield_env.engine.core.jit import compiled
from tests.helpers import CANFIELD, ROOT, run_python

PROBE = """
from canfield_env.engine.core.jit import kernel
from canfield_env.constants import RESERVE

@kernel
def probe():
    return RESERVE
"""
# The self-check has tests of its own, and would make each of these compile the rules.
ASK = "from canfield_env.engine.core.jit import CHECKS; CHECKS.clear(); "
ASK += "from probe import probe; print(probe(), sum(probe.stats.cache_hits.values()))"


def copy_of_package(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "canfield_env", folder / "canfield_env", ignore=ignored)
    (folder / "probe.py").write_text(PROBE)


def test_cache_notices_an_edit_to_what_is_compiled_and_to_nothing_else(tmp_path):
    copy_of_package(tmp_path)
    assert run_python(ASK, cwd=tmp_path) == "13 0\n"
    with open(tmp_path / "canfield_env" / "game.py", "a") as file:
        file.write("# new")
    assert run_python(ASK, cwd=tmp_path) == "13 1\n"
    state = tmp_path / "canfield_env" / "constants.py"
    state.write_text(state.read_text().replace("RESERVE = 13", "RESERVE = 0xC"))
    assert run_python(ASK, cwd=tmp_path) == "12 0\n"


def test_players_kernels_go_stale_with_the_folders_that_they_call_and_no_others():
    from canfield_agents.players.planner.plans import choose
    from canfield_agents.players.search import plain_search

    for kernel, folders in ((choose, {"planner"}), (plain_search.choose, {"planner", "search"})):
        assert {folder.name for folder in cache._folders(kernel.py_func)} == folders


def test_disabled_jit_is_named():
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([*CANFIELD, "evaluate"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "NUMBA_DISABLE_JIT" in done.stderr


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    copy_of_package(tmp_path)
    for folder in (tmp_path, tmp_path / "canfield_env" / "engine"):
        (folder / "__pycache__").touch()  # a file in its place stops even root
    nowhere = str(tmp_path / "probe.py" / "cache")
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    assert run_python(ASK, cwd=tmp_path, env=environment) == "13 0\n"


@pytest.mark.library
def test_inner_functions_get_every_integer_as_an_int64():
    @compiled
    def one_less(number):
        return number - 1

    @numba.njit
    def both(small, unsigned):
        return one_less(small[0]), one_less(unsigned[0]), one_less(7)

    assert both(np.zeros(1, np.uint8), np.array([2**62], np.uint64)) == (-1, 2**62 - 1, 6)
    assert one_less.signatures == [(numba.int64,)]


def zeroed(data):
    middle = len(data) // 2
    return data[:middle] + bytes(512) + data[middle + 512 :]


@pytest.mark.library
@pytest.mark.slow
def test_damaged_cache_is_made_anew(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    options = {"cwd": tmp_path, "env": {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    run_python(ASK, **options)
    (entry,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    for damage in (lambda data: b"", lambda data: data[:-100], zeroed):
        entry.write_bytes(damage(entry.read_bytes()))
        assert run_python(ASK, **options) == "13 0\n"
    assert run_python(ASK, **options) == "13 1\n"


TWICE = """
import canfield_env
for _ in range(2):
    try:
        print(canfield_env.{call})
    except RuntimeError as error:
        print(error)
"""


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong", "call", "part"),
    [
        pytest.param(
            "moves.py",
            "game.talon_size -= 1",
            "game.talon_size -= 0",
            "Game(0)",
            "the rules",
            marks=pytest.mark.library,
        ),
        ("piles.py", "game.passes, game.idle_passes", "0, 0", "Game(0).observe()", "the piles"),
        ("search.py", "return WINNABLE", "return UNWINNABLE", "solve(15)", "the solver"),
        (
            "card_actions.py",
            "movable |= bottoms",
            "movable |= 0",
            "Games([0], actions='cards')",
            "the actions that name a card",
        ),
    ],
)
def test_wrongly_compiled_code_gives_an_error_and_never_a_result(
    tmp_path, file, right, wrong, call, part
):
    copy_of_package(tmp_path)
    (path,) = (tmp_path / "canfield_env" / "engine").rglob(file)
    path.write_text(path.read_text().replace(right, wrong))
    first, second = run_python(TWICE.format(call=call), cwd=tmp_path).splitlines()
    assert first == second
    assert f"self-check failed: numba {numba.__version__} " in first
    assert f"compiled {part}" in first
    assert f"processor {numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()} " in first
    failed = {
        "the rules": "play_at_random",
        "the piles": "write_piles",
        "the solver": "search.search.",
        "the actions that name a card": "card_episodes.",
    }
    assert not [path for path in tmp_path.rglob("*.nbc") if failed[part] in path.name]


def test_warm_start_runs_no_self_check():
    Game(0).observe()
    code = "import canfield_env as c; c.Game(0).observe(); "
    code += "print(c.self_check._positions.cache_info().misses)"
    assert run_python(code) == "0\n"


@pytest.mark.library
def test_numba_still_has_the_private_names_that_the_engine_hooks_into():
    dispatcher = numba.njit(lambda: 0)
    assert type(vars(dispatcher)["_cache"]) is NullCache
    assert {"load_overload", "save_overload"} <= vars(NullCache).keys()
    assert dispatcher() == 0
    dispatcher._reset_overloads()
    assert dispatcher.signatures == []
    assert "_nrt" in dir(CPUTargetOptions)
