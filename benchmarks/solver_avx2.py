"""The solver compiled for AVX2, beside its build for this processor, which should have AVX-512.

Usage: python benchmarks/solver_avx2.py [DEALS]

Two processes take turns deal by deal, since a machine's speed can drift.
"""

import os
import subprocess
import sys

SERVE = """
import sys, time
from canfield_env import solve
for deal in range(20):
    solve(deal, max_nodes=50_000)  # load every kernel
for deal in sys.stdin:
    started, solution = time.process_time(), solve(int(deal))
    print(time.process_time() - started, solution.verdict, solution.nodes, flush=True)
"""
BUILDS: tuple[dict[str, str], ...] = ({}, {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""})


def ask(solver: subprocess.Popen[str], deal: int) -> list[str]:
    assert solver.stdin and solver.stdout
    print(deal, file=solver.stdin, flush=True)
    return solver.stdout.readline().split()


if __name__ == "__main__":
    pipe, command = subprocess.PIPE, [sys.executable, "-c", SERVE]
    native, avx2 = (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | build)
        for build in BUILDS
    )
    with native, avx2:
        deals = range(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
        pairs = [(ask(native, deal), ask(avx2, deal)) for deal in deals]
    theirs, ours = (sum(float(pair[side][0]) for pair in pairs) for side in (0, 1))
    differing = sum(one[1:] != other[1:] for one, other in pairs)
    print(f"AVX2 / this processor's build: {theirs / ours:.2f}x   {ours:.1f} s and {theirs:.1f} s")
    print(f"{differing} of {len(pairs)} verdicts or node counts differ")
