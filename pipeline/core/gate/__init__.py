"""The gate: is a candidate better than its parent, and is the Focus met? docs/gate.md explains both verdicts."""

from pipeline.core.gate.judge import VERSION, judge_base, judge_candidate

__all__ = ["VERSION", "judge_base", "judge_candidate"]
