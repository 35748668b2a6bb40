"""The one way to rollouts, for runs, set-up commands and signal reports. `service.py` is the door."""
