"""Holds back napari's "Inconsistent units" while the dock is open.

napari raises it at every change of the layers once only some are calibrated. The dock says so
once, beside the field that takes the missing size, and the registration searches for the scale.
"""

from __future__ import annotations

from typing import Any

from napari.utils.notifications import notification_manager


class UnitWarningFilter:
    def __init__(self) -> None:
        notification_manager.notification_ready.connect(self._hold_back, position="first")

    def close(self) -> None:
        notification_manager.notification_ready.disconnect(self._hold_back)

    def _hold_back(self, notification: Any) -> None:
        if str(notification.message).startswith("Inconsistent units across layers"):
            notification.blocked = True
