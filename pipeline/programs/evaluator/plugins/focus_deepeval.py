# mypy: disable-error-code="import-not-found"
"""A pytest plugin, loaded after `focus_pytest`, that adds DeepEval's metrics to each test's result."""

from __future__ import annotations

from typing import Any

import deepeval.metrics
import deepeval.test_case
import pytest
from deepeval.evaluate.types import TestResult
from deepeval.test_run.api import LLMApiTestCase
from deepeval.utils import set_is_running_deepeval
from focus_protocol import with_evidence
from focus_pytest import SKIPPED, amendments
from focus_pytest_controls import bodies

judged: list[Any] = []  # each TestResult of the test in progress
crashes: list[BaseException] = []
sent: list[Any] = []  # and each LLMApiTestCase, which also has the tools' calls and the trace
construct = TestResult.__init__
update_metric_data = LLMApiTestCase.update_metric_data


def remember(self: Any, *args: Any, **kwargs: Any) -> None:
    construct(self, *args, **kwargs)
    judged.append(self)


def remember_case(self: Any, *args: Any, **kwargs: Any) -> None:
    update_metric_data(self, *args, **kwargs)
    if all(each is not self for each in sent):
        sent.append(self)


def amend(result: dict[str, Any]) -> dict[str, Any]:
    metrics = [metric for each in judged for metric in each.metrics_data or ()]
    labels = [label for each in judged for label in getattr(each, "classifications", None) or ()]
    outcome: dict[str, Any] = with_evidence(outcome_of(result, metrics, labels), lambda: evidence_of(metrics))
    return {**outcome, **cost_of(metrics)}


def evidence_of(metrics: list[Any]) -> dict[str, Any]:
    """Where a test judged several answers, a field lists the value of each."""

    def field(cases: list[Any], name: str) -> Any:
        values = [plain(value) for case in cases if (value := getattr(case, name, None))]
        return values[0] if len(values) == 1 else values

    names = {"input": "input", "expected": "expected_output", "output": "actual_output"}
    return {
        **{ours: field(judged, theirs) for ours, theirs in names.items()},
        **{name: field(judged, name) for name in ("turns", "context", "retrieval_context", "metadata")},
        **{name: field(sent, name) for name in ("tools_called", "expected_tools", "trace")},
        "metrics": [{key: getattr(each, key) for key in ("name", "score", "threshold", "reason")} for each in metrics],
    }


def plain(value: Any) -> Any:
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.model_dump(exclude_none=True, warnings=False) if hasattr(value, "model_dump") else value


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
    sent.clear()
    crashes.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: Any) -> None:
    # These tests call models, so an exception other than a failed assertion may be an outage.
    if call.excinfo and call.excinfo.errisinstance(Exception) and not call.excinfo.errisinstance(AssertionError):
        crashes.append(call.excinfo.value)


TestResult.__init__ = remember
LLMApiTestCase.update_metric_data = remember_case
amendments.append(amend)
bodies.append(wrong_answer)
