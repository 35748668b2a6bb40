# mypy: disable-error-code="import-not-found, misc, untyped-decorator"
"""An Inspect extension: each sample is a case, named `task/id`."""

from __future__ import annotations

import importlib
import inspect
import os
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from focus_protocol import ASKED, LISTING, case_id, with_evidence, write_listing, write_result
from inspect_ai import Task
from inspect_ai._util.registry import registry_info
from inspect_ai.dataset import Sample
from inspect_ai.hooks import Hooks, hooks
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver

GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "no": 0, "true": 1, "false": 0}
JUDGE_FAILED = ("grader_failed", "scoring_failed")
MODEL_FREE = {f"inspect_ai/{name}" for name in ("includes", "match", "exact", "f1", "pattern", "answer")}

# `--sample-id` cannot name an id with a comma, reads brackets as a pattern, and nothing public lists the samples.
engine: Any = importlib.import_module("inspect_ai._eval.eval")
resolve_tasks = engine.eval_resolve_tasks
scorer_counts: dict[str, int] = {}  # by task name
task_names: dict[str, str] = {}  # by eval id
control_ids: set[str] = set()  # of samples


def name_of(task_name: str, sample: Any) -> Any:
    return case_id(f"{task_name}/{sample.id}")


def select(*args: Any, **kwargs: Any) -> Any:
    resolved, *rest = resolve_tasks(*args, **kwargs)
    tasks = [each.task for each in resolved]
    problems = shuffle_problems(tasks)
    for task in tasks:
        scorer_counts[task.name] = len(task.scorer or ())
        for position, sample in enumerate(task.dataset, 1):
            sample.id = position if sample.id is None else sample.id
    if LISTING:
        cases = [name_of(task.name, sample) for task in tasks for sample in task.dataset]
        write_listing(cases, [file for each in resolved for file in files_of(each)], problems)
        os._exit(0)
    for task in tasks:
        task.dataset = task.dataset.filter(lambda sample, name=task.name: name_of(name, sample) in ASKED)
        task.epochs = min((ASKED[name_of(task.name, sample)] for sample in task.dataset), default=1)
        task.epochs_reducer = None
    return (with_controls([each for each in resolved if len(each.task.dataset)]), *rest)


def with_controls(resolved: list[Any]) -> list[Any]:
    """One goes first, so that no result precedes it, and one last, after all that the solvers have imported."""
    if not resolved:
        return []
    every = [control_for(resolved[0], resolved), *resolved, control_for(resolved[-1], resolved)]
    return [replace(each, sequence=number) for number, each in enumerate(every)]


def control_for(model: Any, resolved: list[Any]) -> Any:
    """A task with the name and an input of `model`, and a wrong answer for the scorers that call no model."""
    name = uuid.uuid4().hex
    control_ids.add(name)
    scorers = {registry_info(scorer).name: scorer for each in resolved for scorer in each.task.scorer or ()}
    free = [scorer for kind, scorer in scorers.items() if kind in MODEL_FREE]
    sample = Sample(model.task.dataset[0].input, target="right", id=name)
    task = Task([sample], setup=prepare(), scorer=free or includes(), name=model.task.name)
    return replace(model, id=name, task=task, sandbox=None, checkpoint=None)


@solver
def prepare() -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        state.output = ModelOutput.from_content(str(state.model), "wrong")
        state.completed = True  # so no solver follows, not even one from `--solver`
        return state

    return solve


def shuffle_problems(tasks: list[Any]) -> list[str]:
    return [
        f"{task.name} shuffles samples that have no id. Give each sample an id."
        for task in tasks
        if task.dataset.shuffled and any(sample.id is None for sample in task.dataset)
    ]


def files_of(resolved: Any) -> list[Path]:
    functions = [inspect.unwrap(scorer) for scorer in resolved.task.scorer or ()]
    sources = [function.__code__.co_filename for function in functions if inspect.isfunction(function)]
    names = [resolved.task_file, resolved.task.dataset.location, *sources]
    starts = (Path(), Path(resolved.task_file or "").parent)
    return [start / name for name in names if name for start in starts if (start / name).is_file()]


def number(value: Any) -> Any:
    """Anything that is not a grade or a number is left for the controller to refuse."""
    if not isinstance(value, str):
        return value
    try:
        return float(GRADES.get(value, GRADES.get(value.lower(), value)))
    except ValueError:
        return value


def values_of(name: str, score: Any) -> dict[str, Any]:
    """A score that is a table gives one criterion for each key."""
    if isinstance(score.value, dict) and score.value:
        return {f"{name}.{key}": number(value) for key, value in score.value.items()}
    return {name: number(score.value)}


def feedback_of(name: str, score: Any) -> str:
    answer = f" Answer: {score.answer}" if score.answer else ""
    return f"{name}: {score.value}. {score.explanation or ''}{answer}"


def result_of(sample: Any, scorers: int) -> dict[str, Any]:
    if sample.error or not sample.scores:
        return {"error": sample.error.message if sample.error else "No scorer gave a score."}
    scores, notes = {}, []
    for name, score in sample.scores.items():
        values = values_of(name, score)
        if getattr(score, "reason", None) in JUDGE_FAILED or any(value != value for value in values.values()):  # NaN
            return {"error": f"{name} could not score it. {score.explanation or ''}"}
        scores.update(values)
        if any(value != 1 for value in values.values()):
            notes.append(feedback_of(name, score))
    if notes or len(sample.scores) >= scorers:  # a scorer that gave nothing has not passed it
        scores.setdefault("pass", not notes)
    return {"scores": scores, "feedback": "\n".join(notes)}


def evidence_of(sample: Any) -> dict[str, Any]:
    notes = [event.data for event in sample.events if event.event == "info"]
    notes += [event.message.message for event in sample.events if event.event == "logger"]
    return {
        "input": sample.input if isinstance(sample.input, str) else list(map(message_of, sample.input)),
        "choices": sample.choices,
        "expected": sample.target,
        "output": sample.output.completion,
        "trace": list(map(message_of, sample.messages)),
        "log": notes,
        "metadata": sample.metadata,
        "store": sample.store,
        "scorers": "\n".join(feedback_of(name, score) for name, score in (sample.scores or {}).items()),
        "traceback": sample.error and sample.error.traceback,
    }


def message_of(message: Any) -> dict[str, Any]:
    calls = [
        {"tool": call.function, "arguments": call.arguments} for call in getattr(message, "tool_calls", None) or ()
    ]
    error = getattr(message, "error", None)
    parts = {"role": message.role, "text": message.text, "calls": calls, "error": error and error.message}
    return {name: part for name, part in parts.items() if part}


@hooks(name="focus", description="Reports each sample to the controller.")
class ResultHooks(Hooks):
    async def on_task_start(self, data: Any) -> None:
        task_names[data.eval_id] = data.spec.task

    async def on_sample_end(self, data: Any) -> None:
        task, sample = task_names[data.eval_id], data.sample
        costs = [getattr(usage, "total_cost", None) for usage in sample.model_usage.values()]
        cost = sum(filter(None, costs)) if costs and None not in costs else None
        tokens = sum(usage.total_tokens for usage in sample.model_usage.values()) or None
        result = {**result_of(sample, scorer_counts[task]), "cost": cost, "tokens": tokens}
        if sample.id in control_ids:
            write_result(name_of(task, sample), result, "control")
        else:
            write_result(name_of(task, sample), with_evidence(result, lambda: evidence_of(sample)))


engine.eval_resolve_tasks = select
