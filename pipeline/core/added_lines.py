"""The lines that a patch adds to a file."""


def added_lines(before: str, after: str) -> dict[int, str]:
    """By line number. A line that was only moved or indented is not added."""
    known = set(map(str.strip, before.split("\n")))
    return {number: line for number, line in enumerate(after.split("\n"), 1) if line.strip() not in known}
