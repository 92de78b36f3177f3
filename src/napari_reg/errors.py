"""Errors meant for users: each message is one sentence with the cause and the fix.

None is a RuntimeError, which napari's workers would swallow.
"""


class RegistrationError(Exception):
    """Something that napari-reg can explain to the user."""


class InputError(RegistrationError, ValueError):
    """A file, image or setting cannot be used as it is."""


class LandmarkError(InputError):
    """The landmarks are too few, badly placed or malformed."""
