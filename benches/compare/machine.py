"""What the figures were taken on, and with."""

import datetime
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from .place import Place

CONDA_UCX = "ucx>=1.22"


def _conda_ucx() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "rdmakit/ucx/bin/ucx_perftest"


def find_ucx(*, install: bool) -> Path:
    """conda-forge's ucx_perftest, installed once if micromamba can; else the system's."""
    conda = _conda_ucx()
    if install and not conda.exists() and shutil.which("micromamba"):
        prefix = conda.parent.parent
        print(f"installing {CONDA_UCX} from conda-forge into {prefix}", file=sys.stderr)
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, *channel, CONDA_UCX], stdout=sys.stderr, check=False
        )
    return conda if conda.exists() else Path(shutil.which("ucx_perftest") or "ucx_perftest")


def _version(program: str | Path, option: str) -> str:
    if not shutil.which(program):
        return "not installed"
    output = subprocess.run([program, option], capture_output=True, text=True, check=False).stdout
    version = re.search(r"\d+(\.\d+)+", output)
    return version[0] if version else "of unknown version"


def describe(place: Place, rounds: int) -> str:
    """Call this before measuring, so that the load is that of other programs."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ucx = place.tools.ucx_perftest
    origin = "conda-forge's" if ucx == _conda_ucx() else "the system's"
    facts = [
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {platform.release()}, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}",
        f"UCX {_version(ucx.with_name('ucx_info'), '-v')} ({origin}), "
        f"perftest {_version('ib_send_lat', '--version')}, libfabric {_version('fi_info', '--version')}",
        f"rdmakit's {place.tools.rdmakit.parent.name} build, on CPUs {place.cpus[0]} and {place.cpus[1]}",
        f"Rounds: {rounds}, on {datetime.date.today()}, from a load average of {os.getloadavg()[0]:.1f}",
    ]
    return "\n".join(f"- {fact}." for fact in facts)
