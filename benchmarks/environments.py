"""Other people's programs, each in an environment of its own, apart from jointfit's versions."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.data import OUT

#: `make bench` installs it. An old pip cannot resolve MLServer's requirements.
_UV = Path(__file__).parent.parent / ".tools" / "bin" / "uv"


def install(name: str, packages: Sequence[str]) -> Path:
    """Make the environment unless it is there, and return its folder of programs."""
    folder, wanted = OUT / "peers" / name, " ".join(packages)
    installed = folder / "installed"
    if not (installed.exists() and installed.read_text() == wanted):
        print(f"Installing {wanted} in {folder}", file=sys.stderr)
        subprocess.run([_UV, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
        subprocess.run([_UV, "pip", "install", "-q", "-p", folder, *packages], check=True)
        installed.write_text(wanted)
    return folder / "bin"
