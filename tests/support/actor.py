"""The agent, evaluator, tests and probe of a story. It runs in the sandbox, and asks the story what to do through a gateway."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path


def ask(what, **facts):
    host, _, rest = os.environ["STORY_URL"].removeprefix("http://").partition("/")
    body = json.dumps(facts).encode()
    head = f"POST /{rest.strip('/')}/{what} HTTP/1.0\r\n".replace("//", "/")
    head += f"Host: {host}\r\nx-api-key: {os.environ['STORY_KEY']}\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection((host.partition(":")[0], int(host.partition(":")[2]))) as link:
        link.sendall(head.encode() + body)
        answer = b"".join(iter(lambda: link.recv(1 << 16), b""))
    return json.JSONDecoder().raw_decode(answer[answer.index(b"{") :].decode())[0]


def values(cases):
    """What the code under test does on each case: the content of `src/<case>`."""
    return {case: Path("src", case).read_text().strip() if Path("src", case).is_file() else "0" for case in cases}


def shell(script):
    done = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode(errors="replace")


def agent(name):
    context = json.loads(Path(os.environ["FOCUS_CONTEXT"]).read_text())
    sources = {str(path): path.read_text(errors="replace") for path in Path("src").glob("*") if path.is_file()}
    act = ask(
        "turn",
        name=name,
        brief=sys.stdin.read(),
        context=context,
        sources=sources,
        home=[p.name for p in Path.home().iterdir()],
    )
    for path, text in act["write"].items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    if act["shell"]:
        ask("saw", role="agent", output=shell(act["shell"]))
    if act["then"]:
        ask("then")
    if act["report"]:
        Path(os.environ["FOCUS_REPORT"]).write_text(json.dumps(act["report"]))
    print(act["say"])
    time.sleep(act["sleep"])
    sys.exit(act["exit"])


def evaluator():
    cases = Path(os.environ["FOCUS_CASES"]).read_text().splitlines()
    plan = ask("launch", cases=cases, values=values(cases), seed=os.environ["FOCUS_SEED"])
    if plan["shell"]:
        ask("saw", role="evaluator", output=shell(plan["shell"]))
    batches = (ask("case", case=case, value=values([case])[case])["lines"] for case in cases)
    with Path(os.environ["FOCUS_RESULTS"]).open("a") as results:
        for lines in batches if plan["lines"] is None else [plan["lines"]]:
            results.writelines(json.dumps(line) + "\n" for line in lines)
            results.flush()
    sys.exit(plan["exit"])


def check(role):
    plan = ask(
        role, sources={path.name: path.read_text(errors="replace") for path in Path("src").glob("*") if path.is_file()}
    )
    if plan.get("shell"):
        ask("saw", role=role, output=shell(plan["shell"]))
    if plan.get("junit"):
        Path(os.environ["FOCUS_RESULTS"]).write_text(plan["junit"])
    print(plan.get("say", ""))
    sys.exit(plan.get("exit", 0))


if __name__ == "__main__":
    {"agent": agent, "evaluator": evaluator, "check": check}[sys.argv[1]](*sys.argv[2:])
