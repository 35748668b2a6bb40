"""luigid takes anyone's word. Here a relay of the test's own records, forges and replays what passes through it."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from luigi.rpc import RemoteScheduler

from pipeline.core.result import Result
from pipeline.core.settings import WorkerSettings
from pipeline.evaluation.workers.messages import Ending, Reply, Seal, ShardStatus
from tests.support.crew import SECRET, until

PUT, GET = "add_scheduler_message_response", "get_scheduler_message_response"


def seal(secret):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FOCUS_WORKER_SECRET", secret)
        return Seal(WorkerSettings())


@pytest.fixture
def relay(url):
    """`calls` has all that was sent to luigid. `instead` may answer a read of a mailbox in its place."""
    relay = SimpleNamespace(calls=[], instead=lambda call: None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            data = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["data"][0]
            call = {"method": self.path.rpartition("/")[2], **json.loads(data)}
            relay.calls.append(call)
            if call["method"] == GET and (false := relay.instead(call)):
                body = json.dumps({"response": {"response": false}}).encode()
            else:
                body = requests.post(url + self.path, {"data": data}, timeout=60).content
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        relay.url = f"http://127.0.0.1:{server.server_port}"
        relay.sent = lambda kind: [c for c in relay.calls if c["method"] == PUT and c["message_id"] == kind]
        yield relay
        server.shutdown()


def test_forged_and_replayed_results_are_ignored_and_nothing_is_readable(relay, staff):
    story, crew = staff(count=6, through=relay.url, holdout=["K-4", "K-5"], table={"min_cases": 2})
    crew.hire()
    ours, told = seal(SECRET), {}
    lie = ShardStatus(taker="x", number=10**6, results=(Result("T-1", {"right": 1}),), ending=Ending())

    def instead(call):
        """Each of the worker's reports is preceded by forgeries, and by every earlier one that held results."""
        shard = call["task_id"]
        if call["message_id"] != "ShardStatus":
            return None
        forged = [seal(SECRET[::-1]).close(lie, shard), ours.close(lie, "another shard"), lie.model_dump_json(), ["?"]]
        old = [
            c["response"]
            for c in relay.sent("ShardStatus")
            if ours.open(ShardStatus, c["response"], c["task_id"]).results
        ]
        lies = [*forged, *old[:2], *old[:2]]
        count = told[shard] = told.get(shard, 0) + 1
        return lies[count - 1] if count <= len(lies) else None if count % 2 else (old or [None])[0]

    relay.instead = instead
    story.run()
    assert story.timeline() == [
        "baseline",
        "candidate",
        "tests",
        "challenger",
        "candidate_gate",
        "confirmation",
        "draft_pr",
    ]
    assert story.checkpoints("baseline")[0]["outcome"] == "gaps_found"
    assert story.status()["spend"]["rollouts"] == len(story.rollouts) == 16
    assert len(told) == 4, "the base and the candidate, on the open and the held-out cases"
    seen = json.dumps(relay.calls).encode()
    seen += b"".join(base64.b64decode(call["response"]) for call in relay.calls if call["method"] == PUT)
    assert not [word for word in (b'"K-4', b'"K-5', b"wrong queue", SECRET.encode()) if word in seen]


def test_a_replayed_shard_or_a_stage_task_makes_a_worker_run_nothing(relay, staff, url):
    story, crew = staff(count=4, through=relay.url, budget={"attempts": 0}, table={"silence_seconds": 4})
    [worker] = crew.hire()
    story.run()
    worker.says("Measured")
    luigid, grant = RemoteScheduler(url), relay.sent("Reply")[0]
    assert seal(SECRET).open(Reply, grant["response"], grant["task_id"]).grant
    [name] = [known["name"] for known in luigid.worker_list() if "badge" in known]
    relay.instead = lambda call: grant["response"]
    until(lambda: not luigid.task_list(status="RUNNING"))
    luigid.add_task(task_id=grant["task_id"], status="FAILED", worker=name)
    luigid.add_task(task_id=grant["task_id"], worker=name)
    luigid.add_task(task_id="DraftPR_1", family="DraftPR", module="pipeline", params={"run_id": "1"}, worker=name)
    story.edit()
    before = story.paid, story.comments()
    until(lambda: worker.log.count("Dropped") == 2, lambda: worker.log)
    assert (story.paid, story.comments()) == before and len(story.launches) == 1


@settings(derandomize=True, deadline=None)
@given(st.text(), st.integers(min_value=0), st.integers(1, 255))
def test_a_seal_opens_only_unaltered_and_for_its_own_shard_and_kind(feedback, place, flip):
    ours, report = seal(SECRET), ShardStatus(taker="t", number=1, results=(Result("c", None, feedback),))
    sealed = ours.close(report, "shard")
    assert ours.open(ShardStatus, sealed, "shard") == report
    altered = bytearray(base64.b64decode(sealed))
    altered[place % len(altered)] ^= flip
    assert ours.open(ShardStatus, base64.b64encode(altered).decode(), "shard") is None
    assert ours.open(ShardStatus, sealed, "shard2") is ours.open(Reply, sealed, "shard") is None
    assert ours.open(ShardStatus, feedback, "shard") is None
