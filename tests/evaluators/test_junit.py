"""The JUnit reader, and the evaluator and test suite that rest on it."""

import tracemalloc
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import ProgramError
from pipeline.core.result import Result
from pipeline.core.settings import Program
from pipeline.programs.evaluator import UnreadableResults
from pipeline.programs.junit import CHUNK_BYTES, KEPT, MAX_BYTES, Outcome, parse_junit
from pipeline.programs.suite import run_suite
from tests.support import tools

PASSED, SKIP, FAILED, ERROR = Outcome
REPORT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="all">
    <testcase classname="billing" name="refund &amp; 账单 [1]"><system-out>noise</system-out></testcase>
    <testcase classname="billing" name="route"><failure message="wrong queue">at line 3</failure></testcase>
    <testcase classname="billing" name="store"><error><![CDATA[database <down>]]></error></testcase>
    <testcase classname="billing" name="later"><skipped/></testcase>
  </testsuite>
</testsuites>
"""
VERDICTS = {
    "billing::refund & 账单 [1]": (PASSED, ""),
    "billing::route": (FAILED, "wrong queue\nat line 3"),
    "billing::store": (ERROR, "database <down>"),
    "billing::later": (SKIP, ""),
}
COPY = ["cp", "report.xml", "${FOCUS_RESULTS}"]


@pytest.mark.parametrize("data", [
    REPORT.encode(),
    b"\xef\xbb\xbf\r\n" + REPORT.replace("\n", "\r\n").encode(),
    REPORT.replace("at line", "\x1b[31mat\x00 &#27;[0m&#x1;line").encode(),
    REPORT.encode().replace(b"noise", b"\xff\xfe"),
    REPORT.replace("<testsuites>", '<!DOCTYPE testsuites><testsuites xmlns="urn:junit">').encode(),
], ids=["clean", "windows", "colour", "stray bytes", "namespace"])  # fmt: skip
def test_reports_as_runners_write_them(data):
    assert parse_junit(data) == VERDICTS


@pytest.mark.parametrize(("cases", "expected"), [
    ('<testcase classname="sum adds" name="sum adds"/>', {"sum adds": PASSED}),
    ('<testcase name="007"/><testsuite name="a"><testcase classname="test" name="007"/></testsuite>',
     {"007": PASSED, "a::007": PASSED}),
    ('<testcase name="a&#10;b"/>', {"a b": PASSED}),
    ('<testcase name="a"><failure/></testcase><testcase name="a"/>', {"a": FAILED}),
    ('<testcase name="a"/><testcase name="a"><skipped/></testcase>', {"a": SKIP}),
    ('<testcase name="a"><skipped/><error/><failure/></testcase>', {"a": ERROR}),
    ('<testcase name="a" status="notrun"/><testcase name="b" status="run"/>', {"a": SKIP, "b": PASSED}),
    ('<testcase name="a"><flakyFailure/></testcase><error/><testcase name="b"/>', {"a": PASSED, "b": PASSED}),
    ("", {}),
])  # fmt: skip
def test_dialects(cases, expected):
    verdicts = parse_junit(f'<testsuite name="root">{cases}</testsuite>'.encode())
    assert {case: verdict.outcome for case, verdict in verdicts.items()} == expected


@pytest.mark.parametrize("line_end", [b"\n", b" "])
@pytest.mark.parametrize("form", ["<failure>%s</failure>", '<failure message="%s"/>'])
def test_a_huge_failure_takes_little_memory_and_keeps_both_ends(form, line_end):
    noise = (b"\x1b[31m" + b"x" * 990 + b"\xff" + line_end) * 12_000
    report = f'<testsuite><testcase name="a">{form}</testcase></testsuite>'.encode()
    data = report % ("😀 first".encode() + noise + b"last")
    tracemalloc.start()
    try:
        outcome, message = parse_junit(data)["a"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data)
    assert outcome is FAILED and 2 * KEPT - 2000 < len(message) <= 2 * KEPT + 3
    assert message.startswith("😀 firstxxx") and message.split()[-2:] == ["x" * 990 + "\ufffd", "last"]


@pytest.mark.parametrize("code", ["\x1b[31m", "&#27;[0m", "&#x1;", "\x1b]8;;a&amp;b\x1b\\", "\x00"])
def test_a_chunk_may_end_anywhere(code):
    head, tail = b"<testsuite>", f'<testcase name="a"><failure>{code}账😀</failure></testcase></testsuite>'.encode()
    for inside in range(tail.index(b"<failure>"), tail.index(b"</failure>")):
        data = head.ljust(CHUNK_BYTES - inside) + tail
        assert parse_junit(data) == {"a": (FAILED, "账😀")}


BOMB = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10 if n else "ha"}">' for n in range(10))


@pytest.mark.parametrize(("data", "cause"), [
    (f'<!DOCTYPE t [{BOMB}]><testsuite><testcase name="&e9;"/></testsuite>'.encode(), "declares XML entities"),
    (b'<!DOCTYPE t [<!ENTITY e SYSTEM "other.xml">]><testsuite>&e;</testsuite>', "declares XML entities"),
    (REPORT.encode()[:300], "not well-formed .* line 6"),
    (REPORT.encode("utf-16"), "UTF-8"),
    (b'<testsuite><testcase name="caf\xe9"/></testsuite>', "name that is not UTF-8"),
    (b"<testsuite><testcase/></testsuite>", "no name"),
    (b"<html/>", "neither"),
    (b"<testsuite>" * 200, "100 levels"),
], ids=lambda value: value if isinstance(value, str) else "")  # fmt: skip
def test_refusals(data, cause):
    with pytest.raises(ProgramError, match=cause):
        parse_junit(data)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(["a", "<é> & '1'"]), st.sampled_from(Outcome))))
def test_the_worst_outcome_under_an_id_counts(rows):
    children = ["", "<skipped/>", "<failure/>", "<error/>"]
    cases = "".join(f"<testcase name={quoteattr(name)}>{children[outcome]}</testcase>" for name, outcome in rows)
    verdicts = parse_junit(f"<testsuite>{cases}</testsuite>".encode())
    assert {name: verdict.outcome for name, verdict in verdicts.items()} == dict(sorted(rows))


def test_a_runner_that_can_neither_list_nor_select(project):
    project.write({"report.xml": REPORT})
    assert project.configure(command=COPY, format="junit").free
    passed, failed, broken, skipped = VERDICTS
    listing = project.list()
    assert list(listing.cases) == [passed, failed, broken]
    assert listing.results == [
        Result(passed, {"pass": 1.0}, "", 0.0),
        Result(failed, {"pass": 0.0}, "wrong queue\nat line 3", 0.0),
        Result(broken, None, "database <down>", 0.0),
    ]
    assert project.run([failed, failed, skipped, "gone"]) == [
        listing.results[1],
        Result(skipped, {"pass": 0}, "The test was skipped.", 0, skipped=True),
    ]
    project.write({"report.xml": REPORT[:300]})
    with pytest.raises(UnreadableResults, match="not well-formed"):
        project.run([passed])


def test_no_report_is_not_an_empty_one(project):
    project.write({"report.xml": "<testsuites/>"})
    project.configure(command=COPY, format="junit")
    assert project.list() == ({}, (), [])
    for command in (["true"], ["sh", "-c", "cp report.xml $FOCUS_RESULTS; exit 2"]):
        project.configure(command=command, format="junit")
        with pytest.raises(ProgramError, match="without a whole JUnit report"):
            project.list()


def test_a_secret_in_an_id_is_refused(project):
    project.write({"report.xml": REPORT.replace("route", project.secret)})
    project.configure(command=COPY, format="junit")
    with pytest.raises(ProgramError, match="holds a secret"):
        project.list()


def suite(project, *command):
    project.configure(preset="pytest")
    return run_suite(project.launcher, Program(command=command), project.checkout)


def test_a_real_suite(project):
    project.install(tools.venv("pytest==9.2.0"))
    project.write({"test_a.py": f"""
        import os, pytest
        def test_pass(): pass
        def test_fail(): raise ValueError("{project.secret} in " + os.path.abspath("src"))
        def test_error(absent): pass
        def test_skip(): pytest.skip()
    """})  # fmt: skip
    run = suite(project, "pytest", "--junitxml=${FOCUS_RESULTS}")
    assert (run.exit.code, run.command) == (1, "pytest '--junitxml=${FOCUS_RESULTS}'")
    assert (list(run.failing), run.passing) == (["test_a::test_fail", "test_a::test_error"], {"test_a::test_pass"})
    assert "ValueError: [secret] in src" in run.failing["test_a::test_fail"]


@pytest.mark.parametrize(("script", "said"), [
    ("true", ""),
    ("echo '<testsuites/>' > $FOCUS_RESULTS", ""),
    ("echo '<testsuite' > $FOCUS_RESULTS", "not well-formed"),
    (f"truncate -s {MAX_BYTES * 16} $FOCUS_RESULTS", "too large"),
])  # fmt: skip
def test_without_a_usable_report_only_the_exit_code_tells(project, script, said):
    run = suite(project, "sh", "-c", f"{script}; exit 3")
    assert (run.exit.code, run.failing, run.passing) == (3, None, frozenset())
    assert said in run.exit.log
