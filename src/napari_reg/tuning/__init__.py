"""Finds a recipe's settings from pairs with landmarks or labels. Needs the extra `tune`."""

from napari_reg.tuning.examples import Example, read_examples
from napari_reg.tuning.tuner import Trial, Tuned, Tuner, tune

__all__ = ["Example", "Trial", "Tuned", "Tuner", "read_examples", "tune"]
