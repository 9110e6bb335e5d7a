"""Chooses one of the sheets, frames, arrays or files that a file holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lipcore.errors import InputError, show, unknown_name
from lipcore.formats.reading import ReadContext

_MAX_NAMES_SHOWN = 30


@dataclass(frozen=True)
class Choice:
    """What the options say about the file with the role `file`."""

    file: str
    context: ReadContext
    has_readings: bool

    @property
    def option(self) -> str:
        return "sheet" if self.has_readings or self.file not in ("nodes", "edges") else f"{self.file}_sheet"

    @property
    def _own(self) -> str | None:
        return getattr(self.context.options, f"{self.file}_sheet", None)

    def named(self, names: Sequence[str]) -> str | None:
        """Return the one of `names` that an option gives, if any. The readings have the first claim to `sheet`."""
        context = self.context
        shared = context.options.sheet if self.has_readings or "sheet" not in context.sheets_used else None
        remembered = context.remembered.sheet if self.has_readings else None
        wanted = self._own or shared or remembered or ""
        found = [name for name in names if name == wanted] or [name for name in names if _key(name) == _key(wanted)]
        if not (wanted and found):
            return None
        context.sheets_used.add(f"{self.file}_sheet" if self._own else "sheet")
        if self.has_readings:
            context.remember(sheet=wanted)
        return found[0]

    def among(self, names: Sequence[str], noun: str, fitting: Callable[[], Sequence[str]]) -> str:
        """Return the one of `names` that an option gives, or else the only one that is `fitting`."""
        if name := self.named(names):
            return name
        if wanted := self._own or (self.has_readings and self.context.options.sheet):
            error = unknown_name(noun, wanted, [name[:80] for name in names[:_MAX_NAMES_SHOWN]])
            raise InputError(f"{self.option} must name one {noun} of {self.file}. {error}")
        if not names:
            raise InputError(f"{self.file} holds no table. Export it again, or save it as CSV.")
        fit = names if len(names) == 1 else fitting() or names
        if len(fit) > 1:
            listed = ", ".join(map(show, fit[:_MAX_NAMES_SHOWN]))
            raise InputError(
                f"{self.file} has {len(fit)} {noun}s that fit: {listed}. Set {self.option} to one of them."
            )
        if len(names) > 1:
            others = show([name for name in names if name != fit[0]])
            self.context.guess(
                f"Of {self.file}, the {noun} {show(fit[0])} is read, not {others}.", f"set {self.option}"
            )
        return fit[0]


def _key(name: str) -> str:
    return name.strip(" /").casefold()
