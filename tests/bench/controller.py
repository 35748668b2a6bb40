"""The controller's own cost, with free programs and a loopback forge, each figure beside its baseline in the same run.

`python -m tests.bench.controller [idle|attempt|cases|files|comments|tries]...`
"""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count, pairwise
from pathlib import Path
from statistics import median

from tests.support.hosts import github_host
from tests.support.story import told

# Cases named K always pass, T always fail, and N pass half the time.
EVALUATOR = r"""awk -v seed="$FOCUS_SEED" 'BEGIN { srand(seed) } { right = /^K/ || (/^N/ && rand() < 0.5)
printf "{\"case\": \"%s\", \"scores\": {\"right\": %d}, \"feedback\": \"routed to the wrong queue\"}\n", $0, right }' \
"$FOCUS_CASES" >> "$FOCUS_RESULTS" """
AGENT = "date +%s%N > src/idea"
TRYING_AGENT = f"""for _ in $(seq "$1"); do {AGENT}; began=$(date +%s%3N); "$FOCUS_TRY" T-4 || exit
echo took $(($(date +%s%3N) - began)); done; {AGENT}"""
NOTHING = "import luigi\n\nclass Nothing(luigi.Task):\n    def complete(self):\n        return True\n"


@contextmanager
def project(files=100, cases=200, noisy=False):
    """A Focus that no attempt meets, so that the search goes on for as many attempts as the budget gives."""
    chance = random.Random(files)
    tree = {f"lib/{n // 2500}/{n // 50 % 50}/file{n}.txt": chance.randbytes(512).hex() for n in range(files)}
    kinds = "KKTNN" if noisy else "KKKKT"
    tree["evals/cases.txt"] = "".join(f"{kinds[n % 5]}-{n}\n" for n in range(cases))
    with (
        tempfile.TemporaryDirectory() as name,
        github_host(Path(name), validate=False) as host,
        told(host, Path(name), cases={}, files={**tree, "src/idea": ""}) as story,
    ):
        story.settings["evaluator"] |= {
            "command": ["sh", "-c", EVALUATOR],
            "gateways": [],
            "deterministic": not noisy,
        }
        story.settings["agents"] = [{"name": "free", "command": ["sh", "-c", AGENT]}]
        story.forked = False
        story.settings["tests"] = {"command": ["true"]}
        yield story


def search(story, attempts):
    """Run until `attempts` are used. Gives the seconds and the controller's peak memory in MB."""
    story.edit(budget={"attempts": attempts, "stall": attempts, "rollouts": 10**8})
    began, process = time.perf_counter(), story.start("run")
    output = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0 and "budget.attempts" in output, output
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def attempt_times(story):
    """From one verdict to the next: the controller, the sandbox's launches, the free programs and the forge's own work."""
    verdicts = [*story.checkpoints("baseline"), *story.checkpoints("candidate_gate")]
    return [later["artifact"]["at"] - earlier["artifact"]["at"] for earlier, later in pairwise(verdicts)]


def kept(story):
    sizes = subprocess.run(
        ["du", "-sk", story.folder / ".focus", story.host.bare], capture_output=True, text=True, check=True
    )
    return sum(int(line.split()[0]) for line in sizes.stdout.splitlines()) / 1024


def two_copies(story):
    tree, copies = story.folder / "clone/lib", [story.folder / name for name in ("one", "two")]
    seconds = timed(lambda: [subprocess.run(["cp", "-a", tree, copy], check=True) for copy in copies])
    for copy in copies:
        shutil.rmtree(copy)
    return seconds


def ratio(name, ours, baseline, limit):
    return (
        name,
        f"{ours:.2f} s against {baseline:.2f} s: {ours / baseline:.2f}x",
        f"at most {limit}x",
        ours <= limit * baseline,
    )


def idle():
    with project() as story:
        search(story, 24)
        (story.folder / "nothing.py").write_text(NOTHING)
        nothing = ("--module", "nothing", "Nothing", "--local-scheduler", "--log-level", "WARNING")
        pairs = [
            (timed(story.luigi), timed(story.run), timed(lambda: story.focus(*nothing, module="luigi")))
            for _ in range(11)
        ]
        by_luigi, by_focus, baseline = map(median, zip(*pairs, strict=True))
        story.host.requests.clear()
        story.luigi()
        requests, writes = len(story.host.requests), sum(request.is_write for request in story.host.requests)
        yield ratio(f"Idle `luigi` run, {len(story.comments())} comments", by_luigi, baseline, 2.5)
        yield ratio("Idle `focus run`", by_focus, baseline, 2.5)
        yield (
            "Its requests, git's too",
            f"{requests}, with {writes} writes",
            "at most 8, no write",
            requests <= 8 and not writes,
        )


def attempt():
    for noisy in (False, True):
        with project(files=10_000, noisy=noisy) as story:
            label, copies = "noisy" if noisy else "deterministic", [two_copies(story) for _ in range(3)]
            search(story, 1)
            before = kept(story)
            search(story, 55)
            times, growth = attempt_times(story), (kept(story) - before) / 54
            copies += [two_copies(story) for _ in range(4)]
            yield ratio(f"An attempt, {label}, against two `cp -a`", median(times[2:]), median(copies), 1)
            yield f"Kept an attempt, {label}", f"{growth:.2f} MiB", "under 1 MiB", growth < 1
            yield ratio(f"Attempt 50 against 5, {label}", median(times[45:54]), median(times[2:9]), 1.2)


def scaled(name, small, large):
    figures = []
    for size in (small, large):
        with project(**size) as story:
            figures.append((*search(story, 3), max(len(comment.body.encode()) for comment in story.comments())))
    (less, _, _), (more, memory, comment) = figures
    yield ratio(name, more, less, 12)
    yield (
        "Its memory; its longest comment",
        f"{memory:.0f} MB; {comment:,} bytes",
        "under 500 MB; 65,536",
        memory < 500 and comment <= 65_536,
    )


def cases():
    yield from scaled("20,000 cases against 2,000", {"cases": 2000}, {"cases": 20_000})
    yield from scaled("The same, noisy", {"cases": 2000, "noisy": True}, {"cases": 20_000, "noisy": True})


def files():
    yield from scaled("100,000 files against 10,000", {"files": 10_000}, {"files": 100_000})


def comments():
    with project() as story:
        figures = []
        for attempts in (50, 500):
            search(story, attempts)
            figures.append(
                {
                    name: median(timed(lambda n=name: story.focus(n)) for _ in range(3))
                    for name in ("status", "replay", "report")
                }
            )
        for name in figures[0]:
            yield ratio(f"`{name}`, 2,000 comments against 200", figures[1][name], figures[0][name], 12)


def tries():
    """As the agent waits for it, less the time of the evaluator's command outside any sandbox."""
    with project(files=10_000) as story:
        story.settings["policy"]["hidden"] = ["lib/0/0/**"]
        (story.folder / "cases").write_text("T-4\n")
        env = {"FOCUS_CASES": "cases", "FOCUS_RESULTS": "results", "PATH": os.environ["PATH"]}
        alone = timed(lambda: subprocess.run(["sh", "-c", EVALUATOR], cwd=story.folder, env=env, check=True))
        attempts = count(1)

        def run(tries, fresh=False):
            """One more attempt. Gives what each try added, and the CPU time of the run with all its programs."""
            if fresh:
                shutil.rmtree(story.folder / ".focus/work/copy", ignore_errors=True)
            story.settings["agents"][0]["command"] = ["sh", "-c", TRYING_AGENT, "sh", str(tries)]
            before = sum(os.times()[2:4])
            search(story, next(attempts))
            said = max(story.folder.glob(".focus/issues/*/transcripts/*")).read_text()
            return [int(ms) / 1000 - alone for ms in re.findall(r"(?m)^took (\d+)$", said)], sum(
                os.times()[2:4]
            ) - before

        run(0)
        rounds = [(run(0), run(1, fresh=True), run(1), run(11)) for _ in range(5)]
        none, fresh, one, many = (median(cpu for _, cpu in runs) for runs in zip(*rounds, strict=True))
        for name, added, cpu in (
            ("The first try in a `state_dir`, 10,000 files", [each[1][0][0] for each in rounds], fresh - none),
            ("The first try of a later run", [each[2][0][0] for each in rounds], one - none),
            ("Any other try", [seconds for each in rounds for seconds in each[3][0][1:]], (many - one) / 10),
        ):
            yield name, f"adds {median(added):.2f} s, and {cpu:.2f} s of CPU", "under 1 s", median(added) < 1


def main(names):
    benchmarks, missed = {bench.__name__: bench for bench in (idle, attempt, cases, files, comments, tries)}, False
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    for name in names or benchmarks:
        for *cells, met in benchmarks[name]():
            print(f"| {' | '.join(cells)} | {'met' if met else 'MISSED'} |", flush=True)
            missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
