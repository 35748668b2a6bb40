"""focus-optimizer. `luigi --module pipeline` finds its tasks here; the `focus` command is in `pipeline.cli`."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

# A large suite is millions of small objects that stay alive, and by default the collector would keep scanning them,
# and once more at exit.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # no plugin may see our values, some of which are secret


def __getattr__(name: str) -> Any:
    if name in ("DraftPR", "DailyReport", "WeeklyReport"):
        return getattr(importlib.import_module("pipeline.tasks"), name)
    raise AttributeError(name)


if "luigi" in sys.modules:  # importing the tasks changes Luigi's settings, so it happens only where Luigi is in use
    importlib.import_module("pipeline.tasks")
