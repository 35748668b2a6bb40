"""The `candidate` stage: an agent's turn (`turn.py`), or earlier work on a new base (`rebase.py`)."""
