"""No program reads a secret that it should not, and none reaches a log, a comment or a commit."""

import sys

import pytest

from tests.support import tools
from tests.support.github_http import Response, answer, serving
from tests.support.story import KEY, Act, crashes, fixes

PASSED = "passed-by-name-77c1e0"


@pytest.fixture(params=["bubblewrap", "landlock"])
def story(request, tell):
    story = tell("github", files={"evals/private/key.txt": "hidden-canary-31ab"})
    story.env["PATH"] += f":{tools.bubblewrap()}"
    story.settings["sandbox"] = {"backend": request.param}
    story.settings["policy"]["hidden"] = ["evals/private/**"]
    story.env |= {"CLOUD_SECRET": "env-canary-9d2f", "VENDOR_KEY": PASSED}
    (story.folder / "home" / ".netrc").write_text("home-canary-55e1")
    (story.folder / ".env").write_text("checkout-canary-0c4d")
    story.add("tests")
    return story


def test_programs_find_nothing_that_was_not_given_to_them(story):
    story.forked = False  # so that the controller's secrets are where /proc would show them
    places = (
        f"{story.folder}/home/.netrc ~/.netrc {story.folder}/.env evals/private/key.txt /proc/*/environ /proc/*/cmdline"
    )
    look = f"env; cat {places}; ls {story.folder}/.focus/cache.git; git cat-file --batch-all-objects --batch | grep -a canary"
    story.script = [Act(fixes("T-1", "T-2").write, shell=look)]
    story.tests, story.evaluator_shell = lambda _: {"shell": look}, look
    story.run()
    assert {saw.role for saw in story.saw} == {"agent", "tests", "evaluator"}
    for saw in story.saw:
        assert "PATH=" in saw.output
        for secret in (story.host.token, KEY, PASSED, "env-canary", "home-canary", "checkout-canary", "HEAD\nconfig"):
            assert secret not in saw.output
        assert ("hidden-canary" in saw.output) == (saw.role == "evaluator")


def test_a_secret_that_was_passed_by_name_is_kept_out_of_all_that_is_published(story):
    for program in (story.settings["agents"][0], story.settings["evaluator"], story.settings["tests"]):
        program["pass_env"] = ["VENDOR_KEY"]
    story.judge = lambda case, value: {**story.score(case, value), "feedback": f"auth {PASSED} failed"}
    story.tests = lambda sources: {"exit": int("bad" in sources), "say": f"key={PASSED}"}
    story.script = [
        Act(
            {"src/T-1": "1\n"},
            shell='echo "$VENDOR_KEY" > src/leak; printf %s "$VENDOR_KEY" | base64 > src/leak64; touch "src/$VENDOR_KEY"',
        ),
        Act(crashes().write, say=PASSED, exit=1),
        Act({"src/bad": ""}),
        Act({"src/T-2": "1\n"}, shell="rm src/bad", report={"status": "done", "summary": PASSED, "journal": PASSED}),
    ]
    logs = "".join(story.run(ok=number == 3) for number in range(4))
    assert logs.count("holds a secret value") == 3 and "[secret]" in story.published()
    for text in (logs, story.published()):
        assert PASSED not in text and story.host.token not in text and str(story.folder) not in text
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head).split() == [
        "src/T-1",
        "src/T-2",
    ]


def test_nothing_that_one_program_wrote_reaches_the_next_and_forbidden_files_hold(story):
    look = "cat src/K-1 evals/cases.txt; ls -A . src; git config core.fsmonitor"
    vandal = "echo spoiled > evals/cases.txt; cat evals/cases.txt;"
    vandal += "touch -r src/K-1 ref; printf 'X\\n' > src/K-1; touch -r ref src/K-1;"
    vandal += "mkdir -m 0 spoiled; git config core.fsmonitor spoiled; chmod 500 src"
    story.tests = lambda _: {"shell": f"{look}; echo ---; {vandal}"}
    story.evaluator_shell = f"{look}; echo ---; {vandal}"
    story.run()
    for saw in story.saw:
        before, _, after = saw.output.partition("---")
        assert before.startswith("1\nT-1") and "spoiled" not in before and "T-2\nK-1" in after
    assert story.host.pull_requests()


def test_in_a_public_repository_programs_text_stays_local_and_is_measured_again(tell):
    story = tell("github", private=False)
    story.script = [crashes(), fixes("T-1", summary="private summary", journal="private journal"), fixes("T-2")]
    story.run(ok=False)
    story.lose_disk()
    story.run()
    assert "wrong queue for T-1" in story.turns[1].brief and "private journal" in story.turns[2].brief
    assert story.paid == (3, 18), "only the two failing cases were measured again"
    for text in ("wrong queue", "private summary", "private journal", "Segmentation"):
        assert text not in story.published()
    story.focus("replay")


def test_git_does_not_follow_a_redirect_to_another_host_with_the_token(tell):
    story, heard = tell("github"), []

    def elsewhere(request):
        heard.append(request.headers.get("Authorization"))
        return Response(401, headers={"WWW-Authenticate": 'Basic realm="git"'})

    with serving(elsewhere) as url:
        moved = {"Location": f"{url.replace('127.0.0.1', 'localhost')}/a.git/info/refs?service=git-upload-pack"}
        story.host.intercept = lambda request: answer(302, headers=moved) if request.is_git else None
        assert "redirect" in story.run(ok=False)
    assert heard == []


def test_under_landlock_pytest_runs_with_the_state_folder_inside_the_checkout(tell, tmp_path):
    test = "def test_it():\n    assert open('src/T-1').read() == '1\\n'\n"
    story = tell(files={"test_it.py": test, "pyproject.toml": "[project]\n"}, blocking=["pass"])
    (story.folder / "pyproject.toml").write_text("[project]\n")
    story.settings |= {
        "sandbox": {"backend": "landlock"},
        "evaluator": {"preset": "pytest", "command": [sys.executable, "-m", "pytest"]},
    }
    story.env["HOME"], story.script = str(tmp_path / "home"), [fixes("T-1")]
    story.run()
    assert story.host.pull_requests()
    story.lose_disk()
    story.focus("cases", state_dir=".other")
    assert len(list(tmp_path.glob("home/.cache/focus-optimizer/*"))) == 1, "the first one went with its state folder"
