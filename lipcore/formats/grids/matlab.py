"""The constants that a MATLAB file assigns. Nothing is run, so any other statement is refused."""

import re
from dataclasses import dataclass

from lipcore.errors import InputError, show

_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[Ii]nf|NaN|nan)", re.ASCII)
_NOISE = re.compile(rf"({_STRING})|[%#].*|(\.\.\.).*")
_SPACE = re.compile(r"[\s;,\0]*")
_FUNCTION = re.compile(r"function\b[ \t]*(\w*)[^\n;]*")
_END = re.compile(r"(?:end|endfunction|return)[ \t]*(?:[;\n]|$)")
_ASSIGNMENT = re.compile(
    rf"([A-Za-z][\w.]*)[ \t\0]*=[ \t\0]*(\[[^\[\]]*\]|\{{[^{{}}]*\}}|(?:'')+|{_NUMBER.pattern})[ \t]*(?=[;,\n]|$)",
    re.ASCII,
)
_CHANGE = re.compile(r"\.(?:bus|gen|branch)\([^=\n]{1,200}\) *=")
_JOINED = "\0"
"""Stands for the end of a line that is continued, so that lines can still be counted."""


@dataclass(frozen=True)
class Constant:
    text: str
    line: int

    def rows(self, name: str) -> list[tuple[int, list[float]]]:
        """The rows of a number or a matrix, each with its line."""
        rows = []
        line = self.line
        for text in self.text.strip("[]").split("\n"):
            for row in text.replace(_JOINED, " ").replace(",", " ").split(";"):
                cells = row.split()
                if wrong := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
                    raise _not_data(line, f"{name} has {show(wrong[0])}")
                if cells:
                    rows.append((line, [float(cell) for cell in cells]))
            line += 1 + text.count(_JOINED)
        return rows


def read_constants(source: str) -> dict[str, Constant]:
    """By name, without the name of the structure that the file returns."""
    text = _without_comments(source.replace("\N{NO-BREAK SPACE}", " "))
    constants: dict[str, Constant] = {}
    position = 0
    line = 1
    prefix = "mpc."
    while True:
        space = _SPACE.match(text, position)
        start = space.end() if space else position
        line += _lines_in(text[position:start])
        if start == len(text) or _END.match(text, start):
            break
        if not constants and (found := _FUNCTION.match(text, start)):
            prefix = f"{found[1]}." if found[1] else ""
        elif found := _ASSIGNMENT.match(text, start):
            constants[found[1]] = Constant(found[2], line)
        else:
            raise _refusal(source, text[start:], line, is_first=not constants)
        position = found.end()
        line += _lines_in(found[0])
    return {name.removeprefix(prefix): constant for name, constant in constants.items() if name.startswith(prefix)}


def _refusal(source: str, rest: str, line: int, *, is_first: bool) -> InputError:
    """The error for the statement that `rest` starts with, or for a later one that changes a table."""
    if change := _CHANGE.search(rest):
        line += _lines_in(rest[: change.start()])
    statement = source.split("\n")[line - 1].strip()
    if change:
        return _not_data(line, f"the statement {show(statement)} changes a table after it is written")
    if is_first:
        return InputError(
            f"grid, line {line} is {show(statement)}, but the file must be a MATPOWER case, which assigns numbers "
            "to mpc.baseMVA, mpc.bus, mpc.gen and mpc.branch, or pandapower JSON. Save it with savecase or to_json."
        )
    if "[" in statement and "]" not in rest:
        return InputError(f"grid, line {line} opens a table that is never closed. Send the whole file.")
    return _not_data(line, f"the statement {show(statement)} does not assign plain numbers")


def _lines_in(text: str) -> int:
    return text.count("\n") + text.count(_JOINED)


def _without_comments(source: str) -> str:
    """Also with every string emptied, since none is read."""
    parts = []
    depth = 0
    for line in source.split("\n"):
        depth += line.strip() == "%{"
        code = "" if depth else _NOISE.sub(lambda found: "''" if found[1] else _JOINED if found[2] else "", line)
        parts.append(code if code.endswith(_JOINED) else code + "\n")
        depth -= bool(depth) and line.strip() == "%}"
    return "".join(parts)


def _not_data(line: int, what: str) -> InputError:
    return InputError(
        f"grid, line {line}: {what}. The file is read as data and never run, so values that it computes or converts "
        "would be wrong. In MATPOWER, write the final values with savecase('plain.m', loadcase('yours.m'))."
    )
