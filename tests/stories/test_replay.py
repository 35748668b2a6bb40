"""`replay` names what is wrong, and a run mends what it can for free."""

import json

import pytest

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.shape import digest
from tests.support.hosts import git, github_host
from tests.support.story import sets, told


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("done")
    with github_host(folder) as host, told(host, folder) as story:
        story.run()
        paid = story.paid
        host.requests.clear()
        story.focus("replay", "--export", "export.json")
        assert story.paid == paid and not any(request.is_write for request in host.requests)
        yield story


def replay_of(story, change):
    """Replay an export after `change`; it gives the stage and number of the comment that must be named."""
    export = json.loads((story.folder / "export.json").read_text())
    change(export)
    (story.folder / "changed.json").write_text(json.dumps(export))
    return story.focus("replay", "--from", "changed.json", ok=False, forge={"kind": "github", "repo": "never read"})


def comment_of(story, stage):
    return next(comment for comment in story.comments() if f'"stage":"{stage}"' in comment.body)


def forge_everywhere(export, stage, change):
    """Rewrite a checkpoint, with a fitting id, in both the record and its comment."""
    path, old = next(
        (p, line)
        for p, text in export["files"].items()
        for line in text.split("\n")
        if f'"stage":"{stage}","v"' in line
    )
    fields = json.loads(old)
    change(fields)
    del fields["id"]
    new = Checkpoint.parse(json.dumps({**fields, "id": digest(fields)})).text()
    export["files"][path] = export["files"][path].replace(old, new)
    for comment in export["comments"]:
        comment["body"] = comment["body"].replace(old, new)


def test_an_export_replays_offline(done):
    done.host.requests.clear()
    assert "replays clean" in done.focus("replay", "--from", "export.json") and not done.host.requests


def test_a_verdict_that_the_evidence_does_not_give(done):
    def claim_more(export):
        forge_everywhere(export, "candidate_gate", lambda fields: fields["artifact"]["verdict"].update(met=True))

    def flip_a_rollout(export):
        path = sorted(path for path in export["files"] if path.startswith("rollouts/"))[1]
        export["files"][path] = export["files"][path].replace('"right":1.0', '"right":0.0', 1)

    for change in (claim_more, flip_a_rollout):
        assert f"{comment_of(done, 'candidate_gate').url}: its verdict is not what" in replay_of(done, change)


def test_a_verdict_from_a_weaker_test(done):
    def lower_the_odds(export):
        log = "".join(export["files"].values())
        assert '"odds":40' in log
        path, text = next((p, text) for p, text in export["files"].items() if '"stage":"candidate_gate"' in text)
        fields = json.loads(text)
        fields["artifact"]["verdict"]["method"]["odds"] = 2
        del fields["id"]
        export["files"][path] = json.dumps({**fields, "id": digest(fields)})

    assert "method.odds" in replay_of(done, lower_the_odds)


def test_a_broken_chain(done):
    output = replay_of(
        done, lambda export: forge_everywhere(export, "tests", lambda fields: fields.update(inputs=["0" * 64]))
    )
    assert f"{comment_of(done, 'tests').url}: the chain is broken" in output


def test_a_missing_object_commit_or_checkpoint(done):
    def without(prefix):
        return lambda export: export.update(
            files={p: text for p, text in export["files"].items() if not p.startswith(prefix)}
        )

    assert f"{comment_of(done, 'baseline').url}: Object" in replay_of(done, without("objects/"))
    assert f"{comment_of(done, 'candidate').url}: commit" in replay_of(done, lambda export: export.update(trees={}))
    assert f"{comment_of(done, 'draft_pr').url}: it carries a checkpoint that the record lacks" in replay_of(
        done, without("log/0000/09")
    )
    assert "has a gap" in replay_of(done, without("log/0000/01"))


def test_a_checkpoint_altered_in_the_record(done):
    def alter(export):
        export["files"]["log/0000/01.jsonl"] = export["files"]["log/0000/01.jsonl"].replace(
            '"path_count":1', '"path_count":2'
        )

    assert f"{comment_of(done, 'candidate').url}: its content does not match its id" in replay_of(done, alter)


def test_altered_and_deleted_comments_are_named_and_posted_again_at_no_cost(tell):
    story = tell("github")
    story.run()
    altered, deleted = comment_of(story, "candidate_gate"), comment_of(story, "baseline")
    story.host.edit_comment(story.issue, altered.id, altered.body.replace('"met":false', '"met":true'))
    story.host.delete_comment(story.issue, deleted.id)
    crlf = comment_of(story, "tests")
    story.host.edit_comment(story.issue, crlf.id, crlf.body.replace("\n", "\r\n") + "\r\n")
    output = story.focus("replay", ok=False)
    assert (
        f"{altered.url}: its candidate_gate checkpoint was altered" in output
        and "baseline checkpoint has no comment" in output
    )
    count = len(story.comments())
    story.run()
    assert len(story.comments()) == count + 2 and story.paid == (2, 16)
    story.focus("replay")


def test_a_record_that_is_gone_stops_the_run(tell):
    story = tell("github")
    story.run()
    story.git("update-ref", "-d", f"refs/focus/{story.issue}/record")
    assert "is gone" in story.run(ok=False) and story.paid == (2, 16)
    story.focus("replay", ok=False)
    ref = f"refs/focus/{story.issue}/record"
    git(story.folder, "--git-dir", ".focus/cache.git", "push", "-q", story.host.git_url, f"{ref}:{ref}")
    assert "waiting for review" in story.run() and "replays clean" in story.focus("replay")


def test_rollouts_that_the_holdout_buys_later_leave_the_verdict_whole(tell):
    story = tell(cases={"T-1": 0, "H-1": 1, "H-2": 0}, holdout=["H-*"])
    story.script = [sets({"T-1": 1, "H-1": "error", "H-2": 1})]
    story.run()
    assert story.checkpoints("draft_pr")[0]["artifact"]["holdout"]["after"] == 0.5
    assert "replays clean" in story.focus("replay")
