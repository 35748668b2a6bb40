"""focus-optimizer. `luigi --module pipeline` finds its tasks here; the `focus` command is in `pipeline.cli`."""

import gc
import importlib
import os
import sys
from types import ModuleType
from typing import Any

os.environ.setdefault(
    "PYDANTIC_DISABLE_PLUGINS", "__all__"
)  # it would scan every distribution; and none may see our values


def load(module: str) -> ModuleType:
    """Imports make many objects that all stay alive. Not collecting among them saves a sixth of an idle run."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(module)
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


def __getattr__(name: str) -> Any:
    if name in ("DraftPR", "DailyReport", "WeeklyReport"):
        return getattr(load("pipeline.tasks"), name)
    raise AttributeError(name)


if "luigi" in sys.modules:  # Luigi is loading this module; commands that need no Luigi do not pay for importing it
    load("pipeline.tasks")
