"""The work of each stage. A stage reads the history, pays for what is missing, and appends its checkpoints."""
