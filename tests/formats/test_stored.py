"""What a release stored must open, whole, in every later one. Never regenerate a file here: add the next version beside it."""

from pathlib import Path

from pipeline.core.issue import parse_contract
from pipeline.record.archive import Archive
from pipeline.record.replay import replay

CONTRACT = """```yaml
focus: 1
status: active
goal: Route every ticket.
blocking: [right]
targets: ["T-*"]
holdout: ["H-*"]
```"""


def test_a_version_1_record_replays_and_its_contract_keeps_its_digest():
    result = replay(Archive.load(Path(__file__).with_name("record-v1.json")))
    assert (result.problems, result.verdicts) == ([], 3)
    assert [attempt.outcome for attempt in result.history.attempts.values()] == [
        "candidate_rejected",
        "candidate_accepted",
    ]
    assert result.history.baseline.focus_digest == parse_contract(CONTRACT).digest
