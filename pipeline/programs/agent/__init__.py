"""A coding agent's turn: a brief goes in, and the agent's report, or the cause of its failure, comes out."""

from pipeline.programs.agent.presets import PRESETS
from pipeline.programs.agent.turn import TurnResult, can_resume, generated_files, run_agent, runs_commands

__all__ = ["PRESETS", "TurnResult", "can_resume", "generated_files", "run_agent", "runs_commands"]
