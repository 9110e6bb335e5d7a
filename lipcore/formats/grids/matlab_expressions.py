"""Evaluates a MATLAB expression over numbers and the variables so far, by precedence climbing."""

import re
from collections.abc import Callable

from lipcore.errors import show
from lipcore.formats.grids.matlab_arithmetic import (
    FUNCTIONS,
    NAMED_NUMBERS,
    Arithmetic,
    Matrix,
    NotDataError,
    Subscript,
    scalar,
)

CONTINUATION = "\0"
"""Replaces the line break after a `...` continuation, so that line numbers stay right."""

_BLANKS = f" \t\r{CONTINUATION}"
_TOKEN = re.compile(
    rf"[{_BLANKS}]*+(?:(?P<number>(?:\d+(?:\.(?![*/^])\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
    r"|(?P<name>[A-Za-z]\w*(?:\.[A-Za-z]\w*)*+)|(?P<symbol>\.[*/^]|[=~<>]=|&&|\|\||.|\Z))",
    re.ASCII | re.DOTALL,
)
_LEVELS = ("||", "&&", "|", "&", "== ~= < <= > >=", ":", "+ -", "* / .* ./")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_SIGNS = ("+", "-", "~")
_BARE_COLON = re.compile(rf":[{_BLANKS}]*+[,)]")
_DEEPEST = 60


class ExpressionReader:
    """Reads `text` from a position on. `token` is the next token, and is empty at the end."""

    def __init__(self, text: str, position: int, variable: Callable[[str], Matrix | None], arithmetic: Arithmetic):
        self._text = text
        self._variable = variable
        self._arithmetic = arithmetic
        self._depth = 0
        self._in_brackets = False
        """Between brackets, a blank can separate two entries: `[1 -2]` has two, and `[1 - 2]` has one."""
        self._last_position: int | None = None
        """What `end` means in the subscript that is being read."""
        self._read_token(position)

    def _read_token(self, position: int) -> None:
        self._arithmetic.charge(tokens=1)
        match = _TOKEN.match(self._text, position)
        assert match and match.lastgroup
        self.kind = match.lastgroup
        self.token = match[self.kind]
        self.start = match.start(self.kind)
        self._stop = match.end()
        self._follows_blank = self.start > position

    def take(self) -> str:
        token = self.token
        self._read_token(self._stop)
        return token

    def accept(self, *tokens: str) -> bool:
        if found := self.token in tokens:
            self.take()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected()

    def unexpected(self) -> NotDataError:
        if self.token == "'":
            return NotDataError("has text or a transpose where a number is needed")
        return NotDataError(f"has an unexpected {show(self.token)}" if self.token.strip() else "ends too early")

    def expression(self, lowest: int = 0) -> Matrix:
        """It takes only the operators whose precedence is `lowest` or more."""
        self._descend()
        value = self._signed(self._power)
        while (level := _PRECEDENCE.get(self.token, -1)) >= lowest and not self._starts_entry():
            operator = self.take()
            right = self.expression(level + 1)
            if operator != ":":
                value = self._arithmetic.binary(operator, value, right)
            elif self.accept(":"):
                value = self._arithmetic.colon(value, right, self.expression(level + 1))
            else:
                value = self._arithmetic.colon(value, scalar(1), right)
        self._depth -= 1
        return value

    def subscripts(self, value: Matrix) -> list[Subscript]:
        """The list in parentheses that selects from `value`."""
        outer = self._last_position
        subscripts: list[Subscript] = []
        self.expect("(")
        while not subscripts or self.accept(","):
            # `end` in a first subscript is the height, unless it turns out to be the only one, of a row.
            self._last_position = value.shape[1] if subscripts else len(value)
            if not subscripts and len(value) == 1 and value.size > 1 and self._is_only_subscript():
                self._last_position = value.size
            is_colon = _BARE_COLON.match(self._text, self.start) and self.accept(":")
            subscripts.append(None if is_colon else self._enclosed())
        self.expect(")")
        self._last_position = outer
        return subscripts

    def _is_only_subscript(self) -> bool:
        ahead = ExpressionReader(self._text, self.start, self._variable, self._arithmetic)
        depth = 0
        while ahead.token and (depth or ahead.token not in (",", ")")):
            depth += (ahead.token in ("(", "[")) - (ahead.take() in (")", "]"))
        return ahead.token == ")"

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise NotDataError("is nested too deeply")

    def _starts_entry(self) -> bool:
        if not (self._in_brackets and self._follows_blank):
            return False
        return self.token == "(" or (self.token in _SIGNS and self._text[self._stop : self._stop + 1] not in _BLANKS)

    def _signed(self, operand: Callable[[], Matrix]) -> Matrix:
        signs = []
        while self.token in _SIGNS:
            signs.append(self.take())
        value = operand()
        for sign in reversed(signs):
            value = self._arithmetic.unary(sign, value)
        return value

    def _power(self) -> Matrix:
        """It binds tighter than a sign before it, and from left to right: `-2^2` is −4, and `2^3^2` is 64."""
        value = self._operand()
        while self.token in ("^", ".^"):
            operator = self.take()
            has_sign = self.token in _SIGNS
            value = self._arithmetic.binary(operator, value, self._signed(self._operand))
            if has_sign and self.token in ("^", ".^"):
                raise NotDataError("raises a power with a signed exponent again, with no parentheses")
        return value

    def _enclosed(self) -> Matrix:
        """An expression in parentheses, where blanks separate nothing."""
        outer = self._in_brackets
        self._in_brackets = False
        value = self.expression()
        self._in_brackets = outer
        return value

    def _operand(self) -> Matrix:
        if self.kind == "number":
            return scalar(float(self.take()))
        if self.kind == "name":
            return self._named(self.take())
        if self.accept("["):
            return self._matrix()
        self.expect("(")
        value = self._enclosed()
        self.expect(")")
        return value

    def _named(self, name: str) -> Matrix:
        has_arguments = self.token == "(" and not self._starts_entry()
        if (value := self._variable(name)) is not None:
            return self._arithmetic.select(value, self.subscripts(value)) if has_arguments else value
        if name == "end" and self._last_position is not None:
            return scalar(float(self._last_position))
        if name in NAMED_NUMBERS and not has_arguments:
            return scalar(NAMED_NUMBERS[name])
        if name not in FUNCTIONS or not has_arguments:
            raise NotDataError(f"calls {show(name)}" if has_arguments else f"uses {show(name)}, which has no value")
        arguments: list[Matrix] = []
        while self.accept("," if arguments else "("):
            arguments.append(self._enclosed())
        self.expect(")")
        return self._arithmetic.call(name, arguments)

    def _matrix(self) -> Matrix:
        outer = self._in_brackets
        self._in_brackets = True
        rows: list[list[Matrix]] = [[]]
        while not self.accept("]"):
            if self.accept(";", "\n"):
                rows.append([])
                continue
            rows[-1].append(self.expression())
            if not (self.accept(",") or self._follows_blank or self.token in (";", "\n", "]")):
                raise self.unexpected()
        self._in_brackets = outer
        return self._arithmetic.concatenate([self._arithmetic.concatenate(row, axis=1) for row in rows], axis=0)
