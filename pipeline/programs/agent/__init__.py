"""A coding agent's turn: a brief goes in, and the agent's own word, or execution trouble, comes out."""

from pipeline.programs.agent.presets import PRESETS
from pipeline.programs.agent.turn import Turn, can_resume, litter, run_agent

__all__ = ["PRESETS", "Turn", "can_resume", "litter", "run_agent"]
