"""Works out the constants that a MATLAB file assigns. Nothing is executed, and there are no loops.

It interprets what MATPOWER's cases use to convert their units: assignments of arithmetic to variables and to parts of
tables, the column names of `idx_bus` and its like, and `if`. Any other statement is refused.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from lipcore.errors import InputError, show
from lipcore.formats.grids.matlab_arithmetic import Arithmetic, Matrix, NotDataError, Subscript, scalar
from lipcore.formats.grids.matlab_expressions import CONTINUATION, ExpressionReader
from lipcore.formats.grids.matpower_columns import INDEX_FUNCTIONS

_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[Ii]nf|NaN|nan)", re.ASCII)
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|[%#].*|(\.\.\.).*")
_SPACE = re.compile(r"[\s;,\0]*")
_FUNCTION = re.compile(r"function\b[ \t]*(\w*)[^\n;]*")
_END = re.compile(r"(end|endfunction|return)[ \t\r]*(?=[;,\n]|$)")
_LITERAL_ASSIGNMENT = re.compile(
    rf"([A-Za-z][\w.]*)[ \t\0]*=[ \t\0]*(\[[^\[\]]*\]|\{{[^{{}}]*\}}|(?:'')+|{_NUMBER.pattern})[ \t\r]*(?=[;,\n]|$)",
    re.ASCII,
)
_EMPTY_MATRIX = re.compile(r"\[[ \t]*\][ \t\r]*(?=[;,\n]|$)")
_BRANCH_KEYWORDS = ("else", "elseif", "end", "endif")
_BLOCK_STRUCTURE = re.compile(
    r"(?P<open>[(\[{])|(?P<transpose>(?<=[\w)\]}.])'')|(?P<close>[)\]}])"
    r"|(?<![\w.])(?:if|else|elseif|end|endif|for|parfor|while|switch|try|function|spmd)\b"
)
_LISTED_ENTRY_WEIGHT = 16
"""An entry of a Python list takes up to this many times the memory of one in an array."""


@dataclass
class Constant:
    """The value of one variable. A table stays as it was written, and may be ragged, until arithmetic needs it."""

    lines: list[int] = field(default_factory=list)
    """The line on which each row was written."""
    cells: list[list[float]] | Matrix = field(default_factory=list)
    fault: tuple[int, str] | None = None
    """The line and the reason, if it is not numbers. That matters only once it is used, as bus names never are."""

    def rows(self, name: str) -> list[tuple[int, list[float]]]:
        """Return the rows of a scalar or a matrix, each with its line number."""
        self._check(name)
        cells = self.cells if isinstance(self.cells, list) else self.cells.astype(float).tolist()
        return [(line, row) for line, row in zip(self.lines, cells, strict=True) if row]

    def matrix(self, name: str) -> Matrix:
        self._check(name)
        if isinstance(self.cells, list):
            for line, row in zip(self.lines, self.cells, strict=True):
                if len(row) != len(self.cells[0]):
                    raise InputError(
                        f"grid, line {line}: this row of {name} has {len(row)} values, but must have "
                        f"{len(self.cells[0])}. Correct the row."
                    )
            self.cells = np.array(self.cells) if self.cells else np.zeros((0, 0))
        return self.cells

    def _check(self, name: str) -> None:
        if self.fault:
            raise _not_data_error(self.fault[0], f"{name} {self.fault[1]}")


def read_constants(source: str) -> dict[str, Constant]:
    """Return the constants by name, without the prefix of the returned structure (`mpc.`)."""
    return _Interpreter(source).run()


class _Interpreter:
    def __init__(self, source: str) -> None:
        self._source = source
        self._text = _without_comments(source.replace("\N{NO-BREAK SPACE}", " "))
        self._arithmetic = Arithmetic(len(source))
        self._constants: dict[str, Constant] = {}
        self._position = 0
        self._line = 1
        self._open_ifs: list[int] = []
        """The line of each `if` whose chosen branch is being read."""

    def run(self) -> dict[str, Constant]:
        prefix = "mpc."
        while self._next_statement():
            if not self._constants and (match := _FUNCTION.match(self._text, self._position)):
                prefix = f"{match[1]}." if match[1] else ""
                self._move_to(match.end())
            elif match := _LITERAL_ASSIGNMENT.match(self._text, self._position):
                self._constants[match[1]] = self._literal(match[2])
                self._move_to(match.end())
            else:
                try:
                    self._move_to(self._statement())
                except NotDataError as reason:
                    raise self._statement_error(str(reason)) from None
        return {name.removeprefix(prefix): value for name, value in self._constants.items() if name.startswith(prefix)}

    def _move_to(self, position: int) -> None:
        self._line += sum(self._text.count(mark, self._position, position) for mark in ("\n", CONTINUATION))
        self._position = position

    def _next_statement(self) -> bool:
        """Move to the next statement, and return whether the function has one."""
        space = _SPACE.match(self._text, self._position)
        self._move_to(space.end() if space else self._position)
        if self._position == len(self._text):
            if self._open_ifs:
                raise InputError(f"grid, line {self._open_ifs[-1]} opens an if that never ends. Send the whole file.")
            return False
        end = _END.match(self._text, self._position)
        return not end or (end[1] == "end" and bool(self._open_ifs))

    def _reader(self, text: str, position: int) -> ExpressionReader:
        return ExpressionReader(text, position, self._variable, self._arithmetic)

    def _variable(self, name: str) -> Matrix | None:
        return self._constants[name].matrix(name) if name in self._constants else None

    def _store(self, name: str, value: Matrix) -> None:
        self._arithmetic.charge(*value.shape, weight=2)
        self._constants[name] = Constant([self._line] * len(value), value.copy())

    def _literal(self, text: str) -> Constant:
        """Rows of plain numbers, which nearly all are, do not go through the expression reader."""
        if text[0] in "{'":
            return Constant(fault=(self._line, "is not numbers"))
        lines = []
        rows = []
        line = self._line
        for line_text in text.strip("[]").split("\n"):
            for row in line_text.split(";"):
                cells = row.replace(CONTINUATION, " ").replace(",", " ").split()
                try:
                    new = [list(map(float, cells))] if all(map(_NUMBER.fullmatch, cells)) else self._computed_rows(row)
                except NotDataError as reason:
                    return Constant(fault=(line, str(reason)))
                if cells:
                    rows += new
                    lines += [line] * len(new)
            line += 1 + line_text.count(CONTINUATION)
        return Constant(lines, rows)

    def _computed_rows(self, text: str) -> list[list[float]]:
        value = self._reader(f"[{text}]", 0).expression()
        self._arithmetic.charge(*value.shape, weight=_LISTED_ENTRY_WEIGHT)
        rows: list[list[float]] = value.astype(float).tolist()
        return rows

    def _statement(self) -> int:
        """Interpret the statement at the present position, and return where it ends."""
        reader = self._reader(self._text, self._position)
        if reader.accept("if"):
            self._open_ifs.append(self._line)
            return self._choose_branch(reader)
        if self._open_ifs and reader.token in _BRANCH_KEYWORDS:
            while reader.take() in ("else", "elseif"):
                reader = self._skip_branch(reader.start)
            self._open_ifs.pop()
        elif reader.accept("define_constants"):
            for columns in INDEX_FUNCTIONS.values():
                self._store_columns(list(columns), columns)
        elif reader.accept("["):
            self._name_columns(reader)
        else:
            self._assignment(reader)
        return _end_of(reader)

    def _choose_branch(self, reader: ExpressionReader) -> int:
        """From a condition on, return the start of the first branch that applies, or else of the closing `end`."""
        while True:
            condition = reader.expression()
            self._arithmetic.charge(*condition.shape)
            if np.isnan(condition).any():
                raise NotDataError("has a condition that is NaN")
            if condition.size and condition.all():
                return _end_of(reader)
            reader = self._skip_branch(_end_of(reader))
            if not reader.accept("elseif"):
                reader.accept("else")
                return reader.start

    def _skip_branch(self, position: int) -> ExpressionReader:
        """Return a reader at the keyword that ends the branch."""
        brackets = 0
        inner_ifs = 0
        for match in _BLOCK_STRUCTURE.finditer(self._text, position):
            brackets += bool(match["open"]) - bool(match["close"])
            if match["transpose"]:
                raise NotDataError("has a branch with a transpose")
            if brackets or match["close"]:
                continue
            if match[0] not in ("if", *_BRANCH_KEYWORDS):
                raise NotDataError(f"has a branch with {show(match[0])}")
            if match[0] != "if" and not inner_ifs:
                return self._reader(self._text, match.start())
            inner_ifs += (match[0] == "if") - match[0].startswith("end")
        raise NotDataError("opens a branch that never ends")

    def _name_columns(self, reader: ExpressionReader) -> None:
        """`[PQ, PV, REF] = idx_bus`. The names are the file's own, and only their order counts."""
        names = []
        while reader.kind == "name" or reader.token == "~":
            names.append(reader.take())
            reader.accept(",")
        reader.expect("]")
        reader.expect("=")
        if (function := reader.take()) not in INDEX_FUNCTIONS:
            raise NotDataError(f"calls {show(function)}")
        if len(names) > len(INDEX_FUNCTIONS[function]):
            raise NotDataError(f"has more names than {function} returns")
        if reader.accept("("):
            reader.expect(")")
        self._store_columns(names, INDEX_FUNCTIONS[function])

    def _store_columns(self, names: list[str], columns: dict[str, int]) -> None:
        self._arithmetic.charge(tokens=len(names))
        for name, number in zip(names, columns.values(), strict=False):
            self._store(name, scalar(float(number)))

    def _assignment(self, reader: ExpressionReader) -> None:
        is_name = reader.kind == "name"
        name = reader.take()
        if is_name and reader.accept("="):
            self._store(name, reader.expression())
            return
        if reader.token != "(" or (target := self._variable(name)) is None:
            raise NotDataError("is not an assignment to a variable or to part of a table that it has written")
        subscripts = reader.subscripts(target)
        reader.expect("=")
        deletes = _EMPTY_MATRIX.match(self._text, reader.start)
        value = reader.expression()
        if deletes:
            self._delete_rows(name, subscripts)
        elif target.dtype == bool:
            raise NotDataError("changes part of a comparison's result")
        else:
            self._arithmetic.assign(target, subscripts, value)

    def _delete_rows(self, name: str, subscripts: list[Subscript]) -> None:
        """`table(rows, :) = []`"""
        if len(subscripts) != 2 or subscripts[1] is not None:
            raise NotDataError("deletes something other than whole rows")
        constant = self._constants[name]
        table = constant.matrix(name)
        rows, _ = self._arithmetic.positions(table, subscripts)
        self._arithmetic.charge(*table.shape, weight=2)
        self._constants[name] = Constant(np.delete(constant.lines, rows).tolist(), np.delete(table, rows, axis=0))

    def _statement_error(self, reason: str) -> InputError:
        statement = self._source.split("\n")[self._line - 1].strip()
        if "=" in statement and "[" in statement and self._text.find("]", self._position) < 0:
            return InputError(f"grid, line {self._line} opens a table that is never closed. Send the whole file.")
        if not self._constants:
            return InputError(
                f"grid, line {self._line} is {show(statement)}, but the file must be a MATPOWER case, which assigns "
                "numbers to mpc.baseMVA, mpc.bus, mpc.gen and mpc.branch, or pandapower JSON. Save it with savecase "
                "or to_json."
            )
        return _not_data_error(self._line, f"the statement {show(statement)} {reason}")


def _end_of(reader: ExpressionReader) -> int:
    if reader.token not in (";", ",", "\n", ""):
        raise reader.unexpected()
    return reader.start


def _without_comments(source: str) -> str:
    """Remove the comments, and empty the string literals, which are never read."""
    parts = []
    depth = 0
    for line in source.split("\n"):
        depth += line.strip() == "%{"
        code = (
            ""
            if depth
            else _STRING_OR_COMMENT.sub(lambda match: "''" if match[1] else CONTINUATION if match[2] else "", line)
        )
        parts.append(code if code.endswith(CONTINUATION) else code + "\n")
        depth -= bool(depth) and line.strip() == "%}"
    return "".join(parts)


def _not_data_error(line: int, what: str) -> InputError:
    return InputError(
        f"grid, line {line}: {what}. The file is read as data and never run, so only arithmetic on its own numbers is "
        "understood. In MATPOWER, write the final values with savecase('plain.m', loadcase('yours.m'))."
    )
