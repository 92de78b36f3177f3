"""Training and tuning. A short run is timed whole, set-up included, and shown for one step."""

import napari_reg as nr
from timing.feature import Case, Feature


class Train(Feature):
    steps = 24

    def python(self, case: Case) -> None:
        from napari_reg.training.deformation_setup import deformation_task
        from napari_reg.training.loop import train

        with case.timed():
            task = deformation_task(case.folder / "fixed")
            list(train(task, case.out.with_suffix(".safetensors"), self.steps))

    def cli(self, case: Case) -> None:
        out = case.out.with_suffix(".safetensors")
        case.command("train", case.folder / "fixed", "--steps", self.steps, "--out", out)


class Tune(Feature):
    steps = 8  # the last is the Gaussian process's

    def python(self, case: Case) -> None:
        with case.timed():
            nr.tune(case["pairs"], "brain", evaluations=self.steps)

    def cli(self, case: Case) -> None:
        options = "--preset", "brain", "--evaluations", self.steps
        case.command("tune", case["pairs"], *options, "--out", case.out.with_suffix(".json"))

    def dock(self, case: Case) -> None:
        section = case.window.dock().registering
        section.preset.setCurrentText("brain")
        case.window.press(section.presets.tune)
        tuning = section.presets.window
        tuning.evaluations.setValue(self.steps)
        case.window.press(tuning.pairs, case["pairs"])
        case.press(tuning.start, case.out.with_suffix(".json"), dock=tuning)
        if len(tuning.plot.trials) != self.steps:
            raise RuntimeError(tuning.message.text())

    def peer(self, case: Case) -> None:
        """One trial's registrations: those of the two thirds of the pairs that are not held out."""
        names = [path.name for path in (case.folder / "fixed").iterdir()]
        pairs = [
            [nr.read_image(case.folder / side / name) for side in ("fixed", "moving")]
            for name in names[len(names) // 3 :]
        ]
        with case.timed():
            for pair in pairs:
                nr.register(*pair, "brain")
        case.scale_time(self.steps)
