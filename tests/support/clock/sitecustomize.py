"""Moves a controller's clock forward, so that leases expire and baselines age without the wait."""

import os
import time

_real, _ahead = time.time, float(os.environ["STORY_SECONDS_LATER"])
time.time = lambda: _real() + _ahead
