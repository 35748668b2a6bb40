"""The gate: is a candidate better than its parent, and is the Focus met? docs/gate.md explains both verdicts.

`planner` picks the rollouts to buy, and may change in any release. `verifier` gives the verdict from all that were bought,
and stored verdicts depend on it.
"""
