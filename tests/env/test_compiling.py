"""The cache, the self-check, and numba's traps."""

import shutil

import llvmlite.binding
import numba
import numpy as np
import pytest
from numba.core.caching import NullCache
from numba.core.cpu import CPUTargetOptions

from canfield_env.engine.core.jit import compiled
from tests.helpers import ROOT, run_python

pytestmark = pytest.mark.library

PROBE = """
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.rules.state import RESERVE

@kernel
def probe():
    return RESERVE
"""
# The self-check has tests of its own, and would make each of these compile the rules.
ASK = "import canfield_env.self_check as check; check.verify = id; "
ASK += "from probe import probe; print(probe(), sum(probe.stats.cache_hits.values()))"


def copy_of_package(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "canfield_env", folder / "canfield_env", ignore=ignored)
    (folder / "probe.py").write_text(PROBE)


def test_cache_notices_an_edit_to_another_engine_file(tmp_path):
    copy_of_package(tmp_path)
    assert [run_python(ASK, cwd=tmp_path) for _ in range(2)] == ["13 0\n", "13 1\n"]
    state = tmp_path / "canfield_env" / "engine" / "rules" / "state.py"
    state.write_text(state.read_text().replace("RESERVE = 13", "RESERVE = 0xC"))
    assert run_python(ASK, cwd=tmp_path) == "12 0\n"


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    copy_of_package(tmp_path)
    for folder in (tmp_path, tmp_path / "canfield_env" / "engine"):
        (folder / "__pycache__").touch()  # a file in its place stops even root
    nowhere = str(tmp_path / "probe.py" / "cache")
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    assert run_python(ASK, cwd=tmp_path, env=environment) == "13 0\n"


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


@pytest.mark.parametrize(
    ("file", "right", "wrong", "call", "part"),
    [
        ("moves.py", "game.talon_size -= 1", "game.talon_size -= 0", "Game(0)", "the rules"),
        ("piles.py", "game.passes, game.idle_passes", "0, 0", "Game(0).observe()", "the piles"),
        ("search.py", "return WINNABLE", "return UNWINNABLE", "solve(15)", "the solver"),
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
    }
    assert not [path for path in tmp_path.rglob("*.nbc") if failed[part] in path.name]


def test_warm_start_runs_no_self_check():
    code = "import sys, canfield_env; canfield_env.Game(0).observe(); "
    code += "print('canfield_env.self_check' in sys.modules)"
    assert [run_python(code) for _ in range(2)][1] == "False\n"


def test_numba_still_has_the_private_names_that_the_engine_hooks_into():
    dispatcher = numba.njit(lambda: 0)
    assert type(vars(dispatcher)["_cache"]) is NullCache
    assert {"load_overload", "save_overload"} <= vars(NullCache).keys()
    assert dispatcher() == 0
    dispatcher._reset_overloads()
    assert dispatcher.signatures == []
    assert "_nrt" in dir(CPUTargetOptions)
