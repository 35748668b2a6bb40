"""The interpreter that `forked.py` forks from. Importing this does all the work that does not depend on a command."""

import gc
import importlib
import pkgutil

import luigi.cmdline
import luigi.server
from luigi.configuration import LuigiConfigParser
from pydantic import BaseModel

import pipeline.cli
from pipeline.core.issue import parse_contract
from pipeline.core.policy import CACHES, DEFAULT_FORBID, Patterns
from pipeline.tasks.wiring import configure_luigi

SCRIPTS = (
    "__main__",
    ".plugins",
    ".supervisor",
    ".reaper",
    ".mounts",
    ".search",
)  # they run in the sandbox, or act on import


def build_validators(model):
    for subclass in model.__subclasses__():
        if subclass.__module__.startswith("pipeline."):
            subclass.model_rebuild()
        build_validators(subclass)


for module in pkgutil.walk_packages(pipeline.__path__, "pipeline."):
    if not any(part in module.name for part in SCRIPTS):
        importlib.import_module(module.name)
build_validators(BaseModel)
parse_contract("```yaml\n{focus: 1, status: active, goal: Warm up., blocking: [pass]}\n```")
Patterns((*DEFAULT_FORBID, *CACHES))  # `re` keeps what it compiles
gc.freeze()  # a collection would copy every page that a fork shares


def run(program, arguments):
    LuigiConfigParser._instance = None  # so that it reads the luigi.cfg of the command's own folder
    if program == "luigid":
        return luigi.cmdline.luigid(arguments)
    configure_luigi()
    return luigi.cmdline.luigi_run(arguments) if program == "luigi" else pipeline.cli.main()
