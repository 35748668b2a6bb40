"""The team's evaluation, behind one interface: list its cases, and buy rollouts of them."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from pipeline.core.errors import ProgramError
from pipeline.core.result import MAX_FEEDBACK, Result
from pipeline.core.scores import rollout_passes
from pipeline.core.settings import EvaluatorSettings, Program
from pipeline.core.text import clip
from pipeline.programs.evaluator.delivery import Delivery
from pipeline.programs.evaluator.feedback import tidy, tidy_evidence, tidy_whole
from pipeline.programs.evaluator.lines import MAX_CASES, checked_cases, parse_listing
from pipeline.programs.evaluator.presets import PRESETS
from pipeline.programs.evaluator.tally import Tally
from pipeline.programs.junit import Outcome, read_junit
from pipeline.programs.launcher import Launcher, read_output
from pipeline.sandbox.job import Checkout, Exit, Job

__all__ = ["Evaluator", "Listing", "OnResults", "UnreadableResults"]

MAX_LISTING = 64 << 20
OnResults = Callable[[list[Result]], None]


class Listing(NamedTuple):
    cases: dict[str, str]  # id -> version, "" if none
    files: tuple[str, ...]  # in the tree: those that hold a preset's cases or configure its runner
    results: list[Result]  # rollouts that had to be bought in order to list


class UnreadableResults(ProgramError):
    """Some results are missing because they could not be read. `exit` still says what the launch cost."""

    def __init__(self, message: str, ended: Exit) -> None:
        super().__init__(message, ended.log)
        self.exit = ended


class Evaluator:
    """Any number of launches may run at once."""

    def __init__(self, launcher: Launcher, settings: EvaluatorSettings) -> None:
        self._launcher, self._settings = launcher, settings
        self._preset = PRESETS[settings.preset] if settings.preset else None
        self._junit = settings.format == "junit" and not self._preset
        test_runner = bool(self._preset and self._preset.test_runner)
        self.free = (test_runner or self._junit) and not (settings.network or settings.gateways)
        steady = test_runner and not settings.gateways  # tests that ask a model are noisy
        self.deterministic = settings.deterministic if "deterministic" in settings.model_fields_set else steady
        self.lists_by_running = self._junit and not settings.list_command
        self.may_run_whole = self._junit  # every case at each launch, whatever was asked for
        self.unasked = 0  # results that such a runner gave besides those asked for

    @property
    def runs_whole(self) -> bool:
        """Whether each launch is known to run every case."""
        return self.lists_by_running or bool(self.unasked)

    def list_cases(self, checkout: Checkout, env: Mapping[str, str] = {}) -> Listing:
        listing = self._list_by_plugin(checkout, env) if self._preset else Listing({}, (), [])
        if self._settings.list_command:
            listing = listing._replace(cases=self._list_by_command(checkout, env))
        elif self._junit:
            listing = self._list_by_running(checkout, env)
        if any(self._launcher.secrets.scrub(text) != text for pair in listing.cases.items() for text in pair):
            raise ProgramError("A case id or version holds a secret value, and ids are published. Rename the case.")
        return listing

    def run(
        self,
        checkout: Checkout,
        cases: Sequence[str],
        on_results: OnResults,
        seed: int,
        env: Mapping[str, str] = {},
    ) -> Exit:
        """One launch, for a rollout of each entry in `cases`. A case that gets no result is not delivered.

        If the launch is void, a result that says so is delivered as soon as that is known.
        """
        refused = threading.Event()
        with self._job(replace(checkout, on_refusal=refused.set), env, cases, seed) as (program, job):

            def deliver(results: list[Result]) -> None:
                # Our own refusal would pass for a failure.
                if batch := [self._kept(result, job) for result in results if result.void or not refused.is_set()]:
                    on_results(batch)

            if self._junit:
                return self._run_junit(program, job, set(cases), deliver)
            return self._run_lines(program, job, Tally(cases, job.env.get("FOCUS_SEAL", "")), deliver)

    def _run_junit(self, program: Program, job: Job, cases: set[str], deliver: OnResults) -> Exit:
        """A report gives each id once, with its worst outcome, so a pass that is added to it changes nothing."""
        ended = self._launcher.run(program, job)
        results = _junit_results(Path(job.env["FOCUS_RESULTS"]), ended)
        self.unasked += sum(result.case not in cases and not result.skipped for result in results)
        deliver([result for result in results if result.case in cases])
        return ended

    def _run_lines(self, program: Program, job: Job, tally: Tally, deliver: OnResults) -> Exit:
        delivery = Delivery(Path(job.env["FOCUS_RESULTS"]), tally, deliver)

        def tick() -> None:
            delivery.poll()
            job.checkout.on_tick()

        try:
            ended = self._launcher.run(program, replace(job, checkout=replace(job.checkout, on_tick=tick)))
        except BaseException:
            delivery.poll()
            raise
        delivery.finish()
        tail = delivery.tail
        if tail.problem and tally.owed.total() and (ended.ok or not tail.torn):
            raise UnreadableResults(tail.problem, ended)
        return ended

    def _kept(self, result: Result, job: Job) -> Result:
        secrets, case = self._launcher.secrets, result.case if result.scores else ""
        whole = tidy_whole(result.feedback, job, secrets, case)
        feedback, perfect = clip(whole, MAX_FEEDBACK), bool(result.scores and rollout_passes(result.scores))
        return Result(
            result.case,
            result.scores and {secrets.scrub(name): score for name, score in result.scores.items()},
            feedback,
            0.0 if self.free else result.cost,
            result.skipped and bool(self._preset or self._junit),  # the plain protocol has no such field
            result.tokens,
            result.void,
            {} if perfect else tidy_evidence(result.evidence, job, secrets, case),
            "" if whole == feedback else whole,
        )

    @contextmanager
    def _job(
        self, checkout: Checkout, env: Mapping[str, str], cases: Sequence[str] = (), seed: int = 0
    ) -> Iterator[tuple[Program, Job]]:
        settings, preset = self._settings, self._preset
        with self._launcher.scratch() as scratch:
            (scratch / "cases.txt").write_text("".join(f"{case}\n" for case in cases), encoding="utf-8")
            variables = {
                **env,
                "FOCUS_CASES": str(scratch / "cases.txt"),
                "FOCUS_RESULTS": str(scratch / ("results.xml" if self._junit else "results.jsonl")),
                "FOCUS_SEED": str(seed),
            }
            if preset:
                program = preset.program(settings, scratch / "plugins", env)
                variables["FOCUS_PLUGINS"] = str(scratch / "plugins")
                variables["FOCUS_SEAL"] = token_hex(16)
                variables["FOCUS_GIVE_EVIDENCE"] = "1" if settings.evidence else ""
            else:
                program = settings.model_copy(update={"command": (*settings.command, *settings.args)})
            yield program, Job(checkout, scratch, variables)

    def _list_by_command(self, checkout: Checkout, env: Mapping[str, str]) -> dict[str, str]:
        lines: list[str] = []
        size = 0

        def keep(line: str) -> None:
            nonlocal size
            size += len(line) + 1
            if len(lines) > 2 * MAX_CASES or size > MAX_LISTING:
                raise ProgramError(f"The `list_command` printed too much. Print only ids, at most {MAX_CASES:,}.")
            lines.append(line)

        program = self._settings.model_copy(update={"command": self._settings.list_command})
        with self._launcher.scratch() as scratch:
            ended = self._launcher.run(program, Job(checkout, scratch, env, on_line=keep))
        if not ended.ok:
            raise ProgramError(f"The evaluator's `list_command` {ended.ending}. Make it work on the base.", ended.log)
        return checked_cases(parse_listing(lines))

    def _list_by_plugin(self, checkout: Checkout, env: Mapping[str, str]) -> Listing:
        name = self._settings.preset
        with self._job(checkout, env) as (program, job):
            path = job.scratch / "listing.json"
            ended = self._launcher.run(program, replace(job, env={**job.env, "FOCUS_LISTING": str(path)}))
            try:
                listing = json.loads(read_output(path, MAX_LISTING) or "")
            except ValueError:
                problem = f"{name} {ended.ending} before it had listed its cases"
                raise ProgramError(f"{problem}. Check `args`, and that it runs on the base.", ended.log) from None
            if listing["problems"]:
                raise ProgramError(
                    f"{name} cannot load some of its cases on the base. Repair them, or leave them out with `args`.",
                    tidy("\n".join(listing["problems"]), job, self._launcher.secrets),
                )
        tree = checkout.tree.resolve()
        paths = {(tree / file).resolve() for file in listing["files"]}
        inside = sorted(path.relative_to(tree).as_posix() for path in paths if tree in path.parents)
        return Listing(checked_cases((case, "") for case in listing["cases"]), tuple(inside), [])

    def _list_by_running(self, checkout: Checkout, env: Mapping[str, str]) -> Listing:
        with self._job(checkout, env) as (program, job):
            ended = self._launcher.run(program, job)
            path = Path(job.env["FOCUS_RESULTS"])
            if ended.over_budget:
                raise UnreadableResults("The run that lists the cases could have passed `budget.usd`.", ended)
            found = _junit_results(path, ended)
            if ended.timed_out or not (found or (ended.ok and path.exists())):
                problem = f"The evaluator {ended.ending} without a whole JUnit report"
                raise ProgramError(f"{problem}. Make it write one to the file ${{FOCUS_RESULTS}}.", ended.log)
            found = [result for result in found if not result.skipped]
            cost = None if ended.usd is None or not self._settings.gateways else ended.usd / max(len(found), 1)
            results = [self._kept(result._replace(cost=cost), job) for result in found]
        return Listing(checked_cases((result.case, "") for result in results), (), results)


def _junit_results(path: Path, ended: Exit) -> list[Result]:
    try:
        verdicts = read_junit(path)
    except ProgramError as error:
        raise UnreadableResults(f"The evaluator {ended.ending}. {error}", ended) from None
    return [
        Result(
            case,
            None if outcome is Outcome.ERROR else {"pass": float(outcome is Outcome.PASSED)},
            "The test was skipped." if outcome is Outcome.SKIPPED else message,
            skipped=outcome is Outcome.SKIPPED,
        )
        for case, (outcome, message) in verdicts.items()
    ]
