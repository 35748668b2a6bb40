"""docs/getting-started.md, followed on somebody else's project and a real Gitea."""

import re
import tarfile
from pathlib import Path

import pytest

from tests.support.hosts import git, gitea_host, gitea_server


@pytest.mark.presets
def test_from_a_third_party_project_to_a_draft_pr(team, fetch):
    sdist = fetch.wheels("itsdangerous==2.2.0", "--no-binary=itsdangerous", "--no-deps")
    with tarfile.open(next(sdist.glob("*.tar.gz"))) as archive:
        archive.extractall(team.bin.parent, filter="data")
    for path in (team.bin.parent / "itsdangerous-2.2.0").iterdir():
        path.rename(team.root / path.name)
    pins = re.findall(r"(?m)^\S+==\S+", (team.root / "requirements/tests.txt").read_text())
    team.env["PIP_FIND_LINKS"] = str(fetch.wheels("flit_core<4", *pins))
    source = "src/itsdangerous/timed.py"
    team.commit({source: (team.root / source).read_text().replace("() - ts_int", "() + ts_int")})

    with gitea_server() as server, gitea_host(server) as host:
        team.git("remote", "add", "origin", host.git_url)
        team.git("push", "-q", "origin", "main")
        draft = output = team.focus("init")
        assert team.settings["forge"] == {"kind": "gitea", "repo": host.settings["repo"], "api_url": server.url}
        assert server.tokens["writer"] not in output + (team.root / "focus.toml").read_text()

        output = team.focus("doctor", ok=False)
        assert re.findall(r"(?m)^FAIL +(\w+)", output) == ["token", "agent"]

        agent = str(Path(__file__).parents[2] / "pipeline/cli/demo/search.py")
        team.configure(agents=[{"name": "search", "command": ["python", agent], "read": [agent]}])
        team.env |= host.env
        issue = host.open_issue(draft)
        team.focus("doctor")
        team.focus("run", "--dry-run")
        assert not host.comments(issue)
        assert git(team.root, "--git-dir", str(host.bare), "for-each-ref", "--format=%(refname)") == "refs/heads/main"

        team.focus("run")
        (pr,) = host.pull_requests()
        assert pr.draft
        assert git(team.root, "--git-dir", str(host.bare), "diff", "--name-only", "main", pr.head) == source
