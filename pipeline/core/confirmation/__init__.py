"""The confirmation: measure a patch and the base afresh, side by side, before anything is claimed of them.

docs/confirmation.md explains it. `planner` picks the rollouts to buy, and may change in any release. `verifier` gives the
result from all that were bought, and stored results depend on it.
"""
