"""One run: it observes, asks `decide`, calls the stage, and is the only writer of checkpoints. Start with `run.py`."""
