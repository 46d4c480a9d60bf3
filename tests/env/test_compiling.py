"""numba's traps."""

import shutil

import numba
import numpy as np

from canfield_env.engine.jit import compiled
from tests.helpers import ROOT, run_python

PROBE = """
from canfield_env.engine.jit import kernel
from canfield_env.engine.state import RESERVE

@kernel
def probe():
    return RESERVE
"""
ASK = "from probe import probe; print(probe(), sum(probe.stats.cache_hits.values()))"


def copy_of_package(folder):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "canfield_env", folder / "canfield_env", ignore=ignored)
    (folder / "probe.py").write_text(PROBE)


def test_cache_notices_an_edit_to_another_engine_file(tmp_path):
    copy_of_package(tmp_path)
    assert [run_python(ASK, cwd=tmp_path) for _ in range(2)] == ["13 0\n", "13 1\n"]
    state = tmp_path / "canfield_env" / "engine" / "state.py"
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
