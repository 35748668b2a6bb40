"""focus-optimizer. `luigi --module pipeline` finds its tasks here; the `focus` command is in `pipeline.cli`."""

import importlib
import sys
from typing import Any

_TASKS = ("DraftPR", "DailyReport", "WeeklyReport")


def __getattr__(name: str) -> Any:
    if name in _TASKS:
        return getattr(importlib.import_module("pipeline.tasks"), name)
    raise AttributeError(name)


if "luigi" in sys.modules:  # Luigi is loading this module; commands that need no Luigi do not pay for importing it
    importlib.import_module("pipeline.tasks")
