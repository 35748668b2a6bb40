# mypy: disable-error-code="import-not-found"
"""A pytest plugin, loaded after `focus_pytest`, that adds DeepEval's metrics to each test's result."""

from __future__ import annotations

from typing import Any

import deepeval.metrics
import deepeval.test_case
import pytest
from deepeval.evaluate.types import TestResult
from deepeval.utils import set_is_running_deepeval
from focus_pytest import SKIPPED, amendments
from focus_pytest_controls import bodies

judged: list[Any] = []  # each TestResult of the test in progress
crashes: list[BaseException] = []
construct = TestResult.__init__


def remember(self: Any, *args: Any, **kwargs: Any) -> None:
    construct(self, *args, **kwargs)
    judged.append(self)


def amend(result: dict[str, Any]) -> dict[str, Any]:
    metrics = [metric for each in judged for metric in each.metrics_data or ()]
    labels = [label for each in judged for label in getattr(each, "classifications", None) or ()]
    return {**outcome_of(result, metrics, labels), **cost_of(metrics)}


def cost_of(metrics: list[Any]) -> dict[str, Any]:
    costs = [metric.evaluation_cost for metric in metrics]
    counts = [getattr(metric, name, None) for metric in metrics for name in ("input_tokens", "output_tokens")]
    return {
        "cost": sum(costs) if costs and None not in costs else None,
        "tokens": sum(filter(None, counts)) or None,
    }


def outcome_of(result: dict[str, Any], metrics: list[Any], labels: list[Any]) -> dict[str, Any]:
    errors = errors_of(metrics, labels)
    if errors or "error" in result or (crashes and result is not SKIPPED):
        return {"error": "\n".join(errors) or result.get("error") or result.get("feedback") or repr(crashes)}
    if result is SKIPPED:
        return dict(result)
    return {
        "scores": scores_of(result, [*metrics, *labels]),
        "feedback": feedback_of(metrics) or result.get("feedback", ""),
    }


def errors_of(metrics: list[Any], labels: list[Any]) -> list[str]:
    errors = [f"{check.name}: {check.error}" for check in (*metrics, *labels) if check.error is not None]
    return errors + [f"{metric.name}: no score" for metric in metrics if metric.score is None and metric.error is None]


def scores_of(result: dict[str, Any], checks: list[Any]) -> dict[str, Any]:
    scores = dict(result["scores"])
    for check in checks:
        if check.success is not None:
            for name in (check.name, "pass"):
                scores[name] = min(scores.get(name, 1), int(check.success))
    return scores


def feedback_of(metrics: list[Any]) -> str:
    reasons = [
        f"{metric.name}: scored {metric.score:g}, threshold {metric.threshold}. {metric.reason or ''}"
        for metric in metrics
        if metric.success is False
    ]
    return "\n".join(reasons)


def wrong_answer() -> None:
    """A control, by a metric that calls no model."""
    case = deepeval.test_case.LLMTestCase(input="2 + 2", actual_output="5", expected_output="4")
    deepeval.assert_test(case, [deepeval.metrics.ExactMatchMetric()])


@pytest.hookimpl(trylast=True)
def pytest_sessionstart() -> None:
    # Turns on traces for `assert_test(golden=...)`. Any earlier, and DeepEval would rewrite a file after every test.
    set_is_running_deepeval(True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    judged.clear()
    crashes.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: Any) -> None:
    # These tests call models, so an exception other than a failed assertion may be an outage.
    if call.excinfo and call.excinfo.errisinstance(Exception) and not call.excinfo.errisinstance(AssertionError):
        crashes.append(call.excinfo.value)


TestResult.__init__ = remember
amendments.append(amend)
bodies.append(wrong_answer)
