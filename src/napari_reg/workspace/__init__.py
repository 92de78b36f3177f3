"""An interactive piece of work: a pair, its landmarks and its history. No Qt and no napari."""

from napari_reg.workspace.model import Workspace
from napari_reg.workspace.state import SIDES, Side, State

__all__ = ["SIDES", "Side", "State", "Workspace"]
