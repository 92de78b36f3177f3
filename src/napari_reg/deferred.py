"""torch, imported on first use.

The whole package takes torch from here, so that opening the dock, reading files and listing a
stage's settings never wait for it. Nothing may touch `torch` while its module is being imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["F", "Tensor", "torch"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":  # inspection must not load it
            raise AttributeError(name)
        value = getattr(import_module(self._module), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F
    from torch import Tensor
else:
    torch, F, Tensor = _Deferred("torch"), _Deferred("torch.nn.functional"), Any
