"""The agent, the tests and the evaluator, each run in the sandbox."""
