"""Seeded damage to documents and files, for the tests that any input gives a result or lipserve's own error."""

import json
import os
import random

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 0.5, 128, 4096, 10**12, 2**63, 10**400, -0.0, 5e-324, 1e-30, 1e38, 1e308),
    *(float("nan"), float("inf"), "", "a", "0", "\ud800", "\0", "auto", "sum", "svd", "maxmin", "forecast", "F16"),
    *([], [[]], [0], [1, 1], [None], ["a", "b"], [10**12, 0], ["a", 10**12], [[1.5]], {}, {"a": 1}, [{}]),
]


def chances(count):
    """A generator for each round. LIPSERVE_TEST_ROUNDS multiplies their number, for a longer search."""
    return map(random.Random, range(count * int(os.environ.get("LIPSERVE_TEST_ROUNDS", 1))))


def changed(value, chance):
    """A copy with one entry, at any depth, replaced, dropped or repeated. JSON inside a text counts as depth."""
    if isinstance(value, str) and value.startswith("{"):
        return json.dumps(changed(json.loads(value), chance))
    if not isinstance(value, dict | list) or not value or chance.random() < 0.08:
        if type(value) in (int, float) and abs(value) < 1e300 and chance.random() < 0.3:
            return chance.choice([value + 1, value - 1, -value, value * 1e-9, float(value)])
        return chance.choice(ODD_VALUES)
    copy = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (draw := chance.random()) < 0.06:
        del copy[key]
    elif draw < 0.12 and isinstance(copy, list):
        copy.append(copy[key])
    else:
        copy[key] = changed(copy[key], chance)
    return copy


def changed_bytes(content, chance):
    at = chance.randrange(len(content))
    if chance.random() < 0.8:
        piece = chance.choice([chance.randbytes(1), b"\0", b"9", b"\xff" * 4])
        return content[:at] + piece + content[at + len(piece) :]
    return content[:at] + content[at + chance.choice([1, 8, len(content)]) :]


def changed_tensors(content, chance):
    """A safetensors file with another header, or with one odd number."""
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    data = content[start:]
    if (draw := chance.random()) < 0.2:
        at = 4 * chance.randrange(len(data) // 4)
        odd = chance.choice([b"\0\0\0\0", b"\1\0\0\0", b"\xff\xff\x7f\x7f", b"\0\0\xc0\x7f", b"\0\0\x80\xbf"])
        data = data[:at] + odd + data[at + 4 :]
    elif draw < 0.8 and "__metadata__" in header:
        header["__metadata__"] = changed(header["__metadata__"], chance)
    else:
        header = changed(header, chance)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def outcomes(count, attempt, error):
    """Whether `attempt` returned, and whether it raised `error`, over all rounds. Anything else names its round."""
    seen = set()
    for seed, chance in enumerate(chances(count)):
        try:
            attempt(chance)
            seen.add("read")
        except error:
            seen.add("refused")
        except Exception as other:
            other.add_note(f"In round {seed}.")
            raise
    return seen


BOTH = {"read", "refused"}
