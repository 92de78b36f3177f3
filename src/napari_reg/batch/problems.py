"""Why one pair of many gave nothing, in a sentence that can be passed on."""

import re
from pathlib import Path

from napari_reg.batch.cluster import WORKER_DIED, is_death
from napari_reg.errors import RegistrationError

_QUOTED_PATH = re.compile(r"'((?:/|\\\\|[A-Za-z]:\\).*?)'(?=[\s;,.)]|$)")


def problem_of(error: BaseException) -> str:
    """A path keeps only its last folder, as tables and reports leave the user's machine."""
    if is_death(error):
        return WORKER_DIED
    text = str(error)
    if not isinstance(error, RegistrationError):
        if isinstance(error, MemoryError) or "memory" in text.lower():
            return "There was not enough memory; run again with fewer workers, or smaller images."
        detail = text.partition("\n")[0]
        text = f"Something went wrong ({type(error).__name__}: {detail}); try this pair on its own."
    return _QUOTED_PATH.sub(lambda found: "/".join(Path(found[1]).parts[-2:]), text)
