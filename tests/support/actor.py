"""The agent, evaluator, tests and probe of a story. It runs in the sandbox, and asks the story what to do through a gateway.

The tests launch it thousands of times, so it imports as little as it can: `pathlib`, `socket` and `json` would triple its
start-up. So it and the story send each other Python literals, in hex, and the story does the JSON.
"""

import _socket
import os
import sys
import time


def read(path):
    with open(path, errors="replace") as file:
        return file.read()


def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


def ask(what, **facts):
    host, _, rest = os.environ["STORY_URL"].removeprefix("http://").partition("/")
    body = b'{"facts": "%s"}' % ascii(facts).encode().hex().encode()
    head = f"POST /{rest.strip('/')}/{what} HTTP/1.0\r\n".replace("//", "/")
    head += f"Host: {host}\r\nx-api-key: {os.environ['STORY_KEY']}\r\nContent-Length: {len(body)}\r\n\r\n"
    link = _socket.socket()
    link.connect((host.partition(":")[0].encode(), int(host.partition(":")[2])))
    link.sendall(head.encode() + body)
    answer = b"".join(iter(lambda: link.recv(1 << 16), b""))
    link.close()
    return eval(bytes.fromhex(answer.partition(b'"answer": "')[2].partition(b'"')[0].decode()))


def sources():
    files = os.scandir("src") if os.path.isdir("src") else ()
    return {file.name: read(file.path) for file in files if file.is_file()}


def values(cases):
    """What the code under test does on each case: the content of `src/<case>`."""
    return {case: read(f"src/{case}").strip() if os.path.isfile(f"src/{case}") else "0" for case in cases}


def shell(script):
    import subprocess

    done = subprocess.run(["sh", "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode(errors="replace")


def agent(name):
    act = ask(
        "turn",
        name=name,
        brief=sys.stdin.read(),
        context=read(os.environ["FOCUS_CONTEXT"]),
        sources={f"src/{name}": text for name, text in sources().items()},
        home=os.listdir(os.environ["HOME"]),
    )
    for path, text in act["write"].items():
        write(path, text)
    if act["shell"]:
        ask("saw", role="agent", output=shell(act["shell"]))
    if act["then"]:
        ask("then")
    if act["report"]:
        write(os.environ["FOCUS_REPORT"], act["report"])
    print(act["say"])
    time.sleep(act["sleep"])
    sys.exit(act["exit"])


def evaluator():
    cases = read(os.environ["FOCUS_CASES"]).splitlines()
    plan = ask("launch", cases=cases, values=values(cases), seed=os.environ["FOCUS_SEED"], sources=sources())
    if plan["shell"]:
        ask("saw", role="evaluator", output=shell(plan["shell"]))
    batches = (ask("case", case=case, value=values([case])[case])["lines"] for case in cases)
    with open(os.environ["FOCUS_RESULTS"], "a") as results:
        for lines in batches if plan["lines"] is None else [plan["lines"]]:
            results.writelines(line + "\n" for line in lines)
            results.flush()
    sys.exit(plan["exit"])


def check(role):
    plan = ask(role, sources=sources())
    if plan.get("shell"):
        ask("saw", role=role, output=shell(plan["shell"]))
    if plan.get("junit"):
        write(os.environ["FOCUS_RESULTS"], plan["junit"])
    print(plan.get("say", ""))
    sys.exit(plan.get("exit", 0))


if __name__ == "__main__":
    {"agent": agent, "evaluator": evaluator, "check": check}[sys.argv[1]](*sys.argv[2:])
