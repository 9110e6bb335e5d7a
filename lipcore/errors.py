"""The exceptions that lipcore raises, and helpers for their messages."""

import difflib
import reprlib
from collections.abc import Iterable


class LipcoreError(Exception):
    """The base of every error that lipcore raises on purpose."""


class InputError(LipcoreError, ValueError):
    """Data or an option breaks a rule. The message names the rule, the value and the remedy."""


class TooLargeError(InputError):
    """An input exceeds a size limit."""


class TrainingError(LipcoreError):
    """Training began but could not produce a usable model."""


class CertificateError(LipcoreError):
    """An attack broke a certificate. This is a bug in lipcore, and the certificate must not be trusted."""


_SHORT = reprlib.Repr()
_SHORT.maxstring = 80
_SHORT.maxlevel = 2


def show(value: object) -> str:
    """Quote a user's value in a message, cut to a readable length."""
    return _SHORT.repr(value)


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not in `known`. It suggests the closest spelling, if there is one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name)[:80], names, n=1)
    remedy = f"Did you mean '{nearest[0]}'?" if nearest else f"Use one of: {', '.join(names)}."
    return InputError(f"Unknown {kind} {show(name)}. {remedy}")
