"""Run napari-reg from a clone, installing all that it needs on first use.

python scripts/run.py demo         register a simulated pair
python scripts/run.py test [...]   run the tests; the rest goes to pytest
python scripts/run.py setup        install what the tests and linters need, and stop
python scripts/run.py ...          anything else goes to napari-reg, such as --help

Python packages go into .venv in the clone. This file needs only the standard library.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = BIN / ("python.exe" if os.name == "nt" else "python")
# Only an environment that this script made is ever emptied.
OURS = VENV / "made-by-run-script"
# Written last, so it is missing after an interrupted install.
INSTALLED = VENV / "installed-by-run-script"

# On Linux, PyPI's torch brings gigabytes of CUDA. No CUDA build can match this version.
CPU_TORCH = "torch==2.13.0+cpu"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"

# Debian's and Ubuntu's names for what Qt and OpenGL need, and for a virtual screen.
WINDOW_PACKAGES = (
    "fonts-dejavu-core",
    "libdbus-1-3",
    "libegl1",
    "libfontconfig1",
    "libgl1",
    "libgl1-mesa-dri",
    "libglib2.0-0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-image0",
    "libxcb-keysyms1",
    "libxcb-randr0",
    "libxcb-render-util0",
    "libxcb-shape0",
    "libxcb-xfixes0",
    "libxcb-xinerama0",
    "libxkbcommon-x11-0",
)
VIRTUAL_SCREEN_PACKAGES = ("xauth", "xvfb")


def main(arguments: list[str]) -> int:
    if not arguments:
        print(__doc__)
        return 0
    if sys.version_info < (3, 11):  # noqa: UP036 (users may start this with any Python)
        sys.exit("napari-reg needs Python 3.11 or newer; run this script with one.")
    command, *rest = arguments
    headless = sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )
    if command not in ("test", "setup"):
        if command in ("demo", "gui", "review") and not headless:
            install_system_packages(WINDOW_PACKAGES)
        install_project("gui")
        return hand_over([BIN / "napari-reg", *arguments])

    install_system_packages(WINDOW_PACKAGES + (VIRTUAL_SCREEN_PACKAGES if headless else ()))
    if headless and not shutil.which("xvfb-run"):
        sys.exit("The tests need a screen and there is none; install Xvfb, with xvfb-run.")
    install_project("dev")
    if command == "setup":
        return 0
    screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1200x24"]
    return hand_over([*(screen if headless else []), PYTHON, "-m", "pytest", *rest], ROOT)


def install_project(extra: str) -> None:
    """Bring .venv up to date with pyproject.toml and `extra`; "dev" includes "gui"."""
    state = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    installed = INSTALLED.read_text() if INSTALLED.exists() and PYTHON.exists() else ""
    if installed in (f"{extra} {state}", f"dev {state}"):
        return
    say(f"Installing napari-reg into {VENV}; the first time takes a few minutes.")
    INSTALLED.unlink(missing_ok=True)
    if not VENV.exists() or (OURS.exists() and not installed):
        create_environment()
    if not PYTHON.exists():
        sys.exit(f"{VENV} is not a working environment; move or delete it, and run this again.")
    if not has_module("pip"):
        succeeds([PYTHON, "-m", "ensurepip"])
    if sys.platform == "linux" and not has_module("torch") and not has_nvidia_gpu():
        install_cpu_torch()
    if not pip_install("--editable", f".[{extra}]"):
        sys.exit("The install failed for the reason above; put that right, and run this again.")
    INSTALLED.write_text(f"{extra} {state}")


def create_environment() -> None:
    VENV.mkdir(exist_ok=True)
    OURS.touch()
    for folder in (BIN, VENV / "lib"):  # pip cannot tell a half-written package from a whole one
        shutil.rmtree(folder, ignore_errors=True)
    venv.create(VENV, symlinks=os.name != "nt", with_pip=True)


def install_cpu_torch() -> None:
    """Ask pip's own sources first, since a site's mirror may be all that can be reached."""
    wanted = ("--no-deps", CPU_TORCH)
    if not (pip_install(*wanted, quiet=True) or pip_install(*wanted, "--index-url", CPU_INDEX)):
        sys.exit(
            f"PyTorch's CPU build could not be installed from {CPU_INDEX}; check the connection, "
            "or see docs/install.md to install another build."
        )


def install_system_packages(packages: tuple[str, ...]) -> None:
    """On Debian and its relatives, install those that are missing, or else say how to."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return
    # A package that was renamed still provides its old name.
    fields = "--showformat=${db:Status-Status} ${Package} ${Provides}\n"
    rows = subprocess.check_output(["dpkg-query", "--show", fields], text=True).splitlines()
    present = " ".join(row for row in rows if row.startswith("installed")).replace(",", " ").split()
    missing = [package for package in packages if package not in present]
    if not missing:
        return
    say(f"Installing system packages that napari's window needs: {' '.join(missing)}")
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
    if not (
        succeeds([*apt, "update"])
        and succeeds([*apt, "install", "--no-install-recommends", *missing])
    ):
        say(f"That failed; ask an administrator to run: apt-get install {' '.join(missing)}")


def has_nvidia_gpu() -> bool:
    return succeeds(["nvidia-smi", "--list-gpus"], quiet=True)


def has_module(name: str) -> bool:
    found = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({name!r}))"
    return succeeds([PYTHON, "-c", found])


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    pip = [PYTHON, "-m", "pip", "--disable-pip-version-check", "install"]
    return succeeds([*pip, *arguments], quiet)


def succeeds(command: list[str | Path], quiet: bool = False) -> bool:
    """Run a step of the set-up. Its output goes to stderr, which keeps napari-reg's own clean."""
    output = subprocess.DEVNULL if quiet else sys.stderr
    if not shutil.which(str(command[0])):
        return False
    return subprocess.call(command, cwd=ROOT, stdout=output, stderr=output) == 0


def hand_over(command: list[str | Path], folder: Path | None = None) -> int:
    """Run `command` as in an activated environment, and leave Ctrl+C for it to handle."""
    signal.signal(signal.SIGINT, lambda *_: None)
    path = os.pathsep.join([str(BIN), *os.get_exec_path()])
    return subprocess.call(command, cwd=folder, env=os.environ | {"PATH": path})


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("The set-up was interrupted; run the same command to start it again.")
