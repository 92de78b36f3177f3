"""Time every feature through Python, the command line and the dock, beside a peer.

Each runs on a small simulated input and on one of ten times its size. A cell has the time, the
peak memory of all the job's processes, and the error where a truth is known. Commands are timed
cold, from files to files; the rest warm, and the dock from a click until its outcome is drawn. A
quick job is repeated, and shows its median. The exit status is 1 if a job failed or a command was
over its limit.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from timing import report
from timing.feature import WAYS, Feature, Input
from timing.features import FEATURES
from timing.measuring import Outcome, explained, measure


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=FEATURES,
        default=list(FEATURES),
        metavar="NAME",
        help=", ".join(FEATURES),
    )
    add("--through", nargs="+", choices=WAYS, default=list(WAYS))
    add("--seed", type=int, default=random.randrange(10**6), help="by default a fresh one")
    add("--scale", type=float, default=1, help="multiplies the size of every input")
    add("--cpu", action="store_true", help="show processor seconds, as on a busy machine")
    add("--folder", type=Path, help="keep the inputs here, for another run with the same seed")
    return parser.parse_args()


class Run:
    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.options, self.root = options, root
        self._peers: dict[tuple, list[Outcome]] = {}  # several presets share one

    def rows(self, name: str, feature: Feature) -> list[report.Row]:
        ways = [way for way in self.options.through if hasattr(feature, way)]
        if not (own := feature.input):
            sizes, outcomes = [""], self._measure(feature, ways, [self.root / "nothing"])
        else:
            amounts = [times * round(own.amount * self.options.scale) for times in (1, 10)]
            sizes = [f"{amount:,} {own.unit}" for amount in amounts]
            try:
                outcomes = self._measure(feature, ways, self._write(own, amounts) if ways else [])
            except Exception as problem:
                outcomes = {way: [explained(problem)] * 2 for way in ways}
        return [
            report.Row(name, feature, size, {way: outcomes[way][place] for way in ways})
            for place, size in enumerate(sizes)
        ]

    def _measure(
        self, feature: Feature, ways: list[str], folders: list[Path]
    ) -> dict[str, list[Outcome]]:
        found, peer = {}, (type(feature), feature.input, feature.baseline)
        for way in ways:
            known = self._peers.get(peer) if way == "peer" else None
            found[way] = known or measure(feature, way, folders, self.options.cpu)
        self._peers[peer] = found.get("peer", [])
        return found

    def _write(self, own: Input, amounts: list[int]) -> list[Path]:
        seed = self.options.seed
        folders = [self.root / f"{own.make.__name__}-{amount}-{seed}" for amount in amounts]
        for folder, amount in zip(folders, amounts):
            if not folder.exists():
                draft = Path(tempfile.mkdtemp(dir=self.root))
                own.make(draft, amount, seed)
                draft.rename(folder)
        return folders


def main(options: argparse.Namespace) -> int:
    print(f"Seed {options.seed}; {'processor' if options.cpu else 'wall-clock'} seconds.")
    report.show_headings(options.through)
    features = []
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.folder or Path(scratch)).resolve()
        root.mkdir(parents=True, exist_ok=True)
        run = Run(options, root)
        for name in options.only:
            features.append(run.rows(name, FEATURES[name]))
            for row in features[-1]:
                report.show(row, options.through)
    if faults := report.show_gaps(features):
        print("\n**Failed, or over a limit**\n", *faults, sep="\n- ")
    return bool(faults)


if __name__ == "__main__":
    chosen = parse()
    has_screen = {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    if "dock" in chosen.through and not has_screen and (xvfb := shutil.which("xvfb-run")):
        os.execl(xvfb, xvfb, "-a", "-s", "-screen 0 1366x768x24", sys.executable, *sys.argv)
    sys.exit(main(chosen))
