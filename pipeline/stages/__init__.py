"""What each stage does. A stage takes what it needs and returns a result; the controller turns that into checkpoints."""
