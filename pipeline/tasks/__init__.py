"""The Luigi tasks. Importing them also gives Luigi the defaults that they need."""

from pipeline.tasks import wiring
from pipeline.tasks.dag import DraftPR
from pipeline.tasks.signals import DailyReport, WeeklyReport

__all__ = ["DailyReport", "DraftPR", "WeeklyReport"]

wiring.configure_luigi()
