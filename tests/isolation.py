"""Running a program that listens on every address, or calls outside ones, where it cannot."""

import subprocess

import pytest

_NAMESPACES = "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"
_WITH_LOOPBACK = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"'


def only_loopback():
    """The start of a command that runs the rest where there is no other network. It may skip."""
    command = "unshare", *_NAMESPACES, "sh", "-c", _WITH_LOOPBACK, "-"
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"cannot make a network namespace: {getattr(error, 'stderr', error)}")
    return command
