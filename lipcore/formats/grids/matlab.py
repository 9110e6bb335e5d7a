"""Parses the constants that a MATLAB file assigns. Nothing is executed, so any other statement is refused."""

import re
from dataclasses import dataclass

from lipcore.errors import InputError, show

_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[Ii]nf|NaN|nan)", re.ASCII)
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|[%#].*|(\.\.\.).*")
_SPACE = re.compile(r"[\s;,\0]*")
_FUNCTION = re.compile(r"function\b[ \t]*(\w*)[^\n;]*")
_END = re.compile(r"(?:end|endfunction|return)[ \t]*(?:[;\n]|$)")
_ASSIGNMENT = re.compile(
    rf"([A-Za-z][\w.]*)[ \t\0]*=[ \t\0]*(\[[^\[\]]*\]|\{{[^{{}}]*\}}|(?:'')+|{_NUMBER.pattern})[ \t]*(?=[;,\n]|$)",
    re.ASCII,
)
_TABLE_UPDATE = re.compile(r"\.(?:bus|gen|branch)\([^=\n]{1,200}\) *=")
_CONTINUATION = "\0"
"""Replaces the line break after a `...` continuation, so that line numbers stay right."""


@dataclass(frozen=True)
class Constant:
    text: str
    line: int

    def rows(self, name: str) -> list[tuple[int, list[float]]]:
        """Return the rows of a scalar or a matrix, each with its line number."""
        rows = []
        line = self.line
        for text in self.text.strip("[]").split("\n"):
            for row in text.replace(_CONTINUATION, " ").replace(",", " ").split(";"):
                cells = row.split()
                if wrong := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
                    raise _not_data_error(line, f"{name} has {show(wrong[0])}")
                if cells:
                    rows.append((line, [float(cell) for cell in cells]))
            line += 1 + text.count(_CONTINUATION)
        return rows


def read_constants(source: str) -> dict[str, Constant]:
    """Return the constants by name, without the prefix of the returned structure (`mpc.`)."""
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
        if not constants and (match := _FUNCTION.match(text, start)):
            prefix = f"{match[1]}." if match[1] else ""
        elif match := _ASSIGNMENT.match(text, start):
            constants[match[1]] = Constant(match[2], line)
        else:
            raise _statement_error(source, text[start:], line, is_first=not constants)
        position = match.end()
        line += _lines_in(match[0])
    return {name.removeprefix(prefix): constant for name, constant in constants.items() if name.startswith(prefix)}


def _statement_error(source: str, rest: str, line: int, *, is_first: bool) -> InputError:
    """Return the error for the statement at the start of `rest`, or for a later one that modifies a table."""
    if change := _TABLE_UPDATE.search(rest):
        line += _lines_in(rest[: change.start()])
    statement = source.split("\n")[line - 1].strip()
    if change:
        return _not_data_error(line, f"the statement {show(statement)} changes a table after it is written")
    if is_first:
        return InputError(
            f"grid, line {line} is {show(statement)}, but the file must be a MATPOWER case, which assigns numbers "
            "to mpc.baseMVA, mpc.bus, mpc.gen and mpc.branch, or pandapower JSON. Save it with savecase or to_json."
        )
    if "[" in statement and "]" not in rest:
        return InputError(f"grid, line {line} opens a table that is never closed. Send the whole file.")
    return _not_data_error(line, f"the statement {show(statement)} does not assign plain numbers")


def _lines_in(text: str) -> int:
    return text.count("\n") + text.count(_CONTINUATION)


def _without_comments(source: str) -> str:
    """Remove the comments, and empty the string literals, which are never read."""
    parts = []
    depth = 0
    for line in source.split("\n"):
        depth += line.strip() == "%{"
        code = (
            ""
            if depth
            else _STRING_OR_COMMENT.sub(lambda match: "''" if match[1] else _CONTINUATION if match[2] else "", line)
        )
        parts.append(code if code.endswith(_CONTINUATION) else code + "\n")
        depth -= bool(depth) and line.strip() == "%}"
    return "".join(parts)


def _not_data_error(line: int, what: str) -> InputError:
    return InputError(
        f"grid, line {line}: {what}. The file is read as data and never run, so values that it computes or converts "
        "would be wrong. In MATPOWER, write the final values with savecase('plain.m', loadcase('yours.m'))."
    )
