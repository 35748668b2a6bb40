import sys
from pathlib import Path
from textwrap import dedent

import pytest

from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.programs.evaluator import Evaluator
from pipeline.programs.launcher import Launcher
from pipeline.sandbox.job import Checkout


class Project:
    """A team's checkout and its settings, with the real sandbox."""

    secret = "sk-made-up-0123456789"

    def __init__(self, folder):
        self.tree = folder / "tree"
        self.tree.mkdir()
        self.gateways = {}
        self.checkout = Checkout(self.tree, bin=[Path(sys.executable).parent])

    def write(self, files):
        for name, content in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_bytes(content if isinstance(content, bytes) else dedent(content).encode())

    def install(self, prefix):
        self.checkout = Checkout(self.tree, readable=[prefix], bin=[prefix / "bin"])

    def configure(self, **evaluator):
        self.settings = Settings.model_validate(
            {
                "forge": {"repo": "forge"},
                "policy": {"allow": ["src/**"]},
                "evaluator": evaluator,
                "gateways": self.gateways,
            }
        )
        self.launcher = Launcher(self.settings, Secrets([self.secret]))
        self.evaluator = Evaluator(self.launcher, self.settings.evaluator)
        return self.evaluator

    def list(self):
        return self.evaluator.list_cases(self.checkout)

    def run(self, cases):
        self.results = []
        self.exit = self.evaluator.run(self.checkout, list(cases), self.results.extend, seed=7)
        return self.results

    def scores(self, cases):
        return {result.case: result.scores for result in self.run(cases)}

    def skipped(self, case):
        return next(result.skipped for result in self.results if result.case == case)

    def feedback(self, case):
        return next(result.feedback for result in self.results if result.case == case)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
