"""What a result shows of its case, such as the input, output and trace. It is for the agent, and never leaves `state_dir`."""

from collections.abc import Mapping

CaseEvidence = Mapping[str, str]  # a field's name -> its text

MAX_EVIDENCE = 1 << 20  # bytes, in all fields together
CUT_NOTE = "\n… [the middle was cut here, since the limit is 1 MiB] …\n"


def size_of(evidence: CaseEvidence) -> int:
    return sum(len(text.encode(errors="replace")) for text in evidence.values())


def without_middle(text: str, limit: int = MAX_EVIDENCE) -> str:
    """Both ends of `text`, `limit` bytes in all, around a note."""
    data, end = text.encode(), limit // 2
    if len(data) <= limit:
        return text
    return CUT_NOTE.join(part.decode(errors="ignore") for part in (data[:end], data[len(data) - end :]))


def within_limit(evidence: CaseEvidence) -> CaseEvidence:
    """The longest fields are cut, so that a huge trace leaves the input and output whole."""
    shares = fair_shares({name: len(text.encode()) for name, text in evidence.items()}, MAX_EVIDENCE)
    return {name: without_middle(text, shares[name]) for name, text in evidence.items()}


def fair_shares(sizes: Mapping[str, int], room: int) -> dict[str, int]:
    """The small get all that they need, and the large share the rest evenly."""
    shares: dict[str, int] = {}
    for name in sorted(sizes, key=sizes.__getitem__):
        shares[name] = min(sizes[name], room // (len(sizes) - len(shares)))
        room -= shares[name]
    return shares


def evidence_text(evidence: CaseEvidence) -> str:
    return "\n\n".join(f"## {name}\n\n{text}" for name, text in evidence.items())
