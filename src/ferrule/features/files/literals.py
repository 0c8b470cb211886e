"""Finds plain text that every match of a regular expression must hold."""

import re

_TOKEN = r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\{[\d,]*\}|."
_SHORTEST = 2


def required_literals(pattern: str) -> list[str]:
    """A match holds one of these, in some case. Empty if that cannot be told."""
    if re.search(r"\\[^\WbBdDsSwW]|\\[<>]|\(\?[a-zA-Z]*x|[\n\r]|\{(?![\d,]*\})", pattern):
        return []
    branches, depth = [[""]], 0
    for token in re.findall(_TOKEN, pattern):
        runs = branches[-1]
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            branches.append([""])
        elif not depth and re.fullmatch(r"\\\W|[^\\\[\](){}.*+?^$|]", token):
            runs[-1] += token[-1]
        else:
            # What a quantifier follows may be missing.
            runs[-1:] = [runs[-1][:-1] if token[0] in "*?{" else runs[-1], ""]
    longest = [max(runs, key=len) for runs in branches]
    return longest if depth == 0 and min(map(len, longest)) >= _SHORTEST else []
