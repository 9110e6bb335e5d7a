"""Checks a lipserve certificate against its weights, in exact rational arithmetic.

    python checker.py CERTIFICATE WEIGHTS

This file stands alone: it needs Python 3.11 and nothing else. It exits 0 if the bound is proven, and 1 with the reason
if not. The witness and the one floating-point step are only hints, so a wrong one can cause a refusal but never a
false proof. M is the graph's operator, μ ≥ ‖M‖, and matrices are lists of rows, [out, in].
"""

import base64
import hashlib
import json
import math
import struct
import sys
from collections.abc import Collection, Iterable
from fractions import Fraction
from operator import index, mul
from pathlib import Path
from typing import Any

Matrix = list[list[Fraction]]
Layer = dict[int, Matrix]
"""The weights W_k, by hop k, of the layer H ↦ Σ_k M^k H W_kᵀ + b."""

SLOPES = {"relu": 1, "leaky_relu": 1, "tanh": 1, "sigmoid": 0.25, "silu": 1.0999, "maxmin": 1}


class RefusedError(Exception):
    """The certificate is not proven. The message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise RefusedError(reason)


def nonnegative(value: Any) -> Fraction:
    require(type(value) in (int, float) and 0 <= value < 2**1024, f"{value!r:.40} is not a finite number from 0 up")
    return Fraction(value)


def parse(text: bytes | str) -> Any:
    def unique_names(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require(len(dict(pairs)) == len(pairs), "a JSON object has a name twice, so it can be read in two ways")
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=unique_names)
    except (ValueError, RecursionError) as error:
        raise RefusedError(f"a file is malformed: it does not hold valid JSON ({error!s:.100})") from None


def decode_base64(text: str) -> bytes:
    """DSSE allows the standard alphabet or the URL-safe one. A mix of the two, or any other character, is an error."""
    url_safe = "-" in text or "_" in text
    if url_safe and ("+" in text or "/" in text):
        raise ValueError("base64 mixes the standard and the URL-safe alphabet")
    return base64.b64decode(text, altchars=b"-_" if url_safe else None, validate=True)


# Exact linear algebra


def transpose(matrix: Matrix) -> Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


def matmul(left: Matrix, right: Matrix) -> Matrix:
    """The exact product. It works over common denominators, because integers are much faster than fractions."""
    require(len(left[0]) == len(right), "the shapes of two matrices do not fit")
    p = math.lcm(*{x.denominator for row in left for x in row})
    q = math.lcm(*{x.denominator for row in right for x in row})
    rows = [[x.numerator * (p // x.denominator) for x in row] for row in left]
    columns = [[x.numerator * (q // x.denominator) for x in column] for column in transpose(right)]
    return [[Fraction(sum(map(mul, row, column)), p * q) for column in columns] for row in rows]


def weighted_abs_sum(terms: Iterable[tuple[Fraction | int, Matrix]]) -> Matrix:
    """Σ c |W| over the pairs (c, W)."""
    scaled = [[[c * abs(x) for x in row] for row in matrix] for c, matrix in terms]
    return [[sum(xs, Fraction()) for xs in zip(*rows, strict=True)] for rows in zip(*scaled, strict=True)]


def zero_columns(matrix: Matrix, columns: Collection[int]) -> Matrix:
    return [[Fraction() if j in columns else x for j, x in enumerate(row)] for row in matrix]


def norm(matrix: Matrix, claim: Any, name: str) -> Fraction:
    """Prove the claimed bound ‖W‖₂ ≤ n on the spectral norm, and return n.

    If I − W Wᵀ / n² − R Rᵀ is diagonally dominant for any R at all, then I − W Wᵀ / n² is a sum of two positive
    semi-definite matrices. R is a floating-point Cholesky factor of a slightly smaller matrix.
    """
    n = nonnegative(claim)
    reason = f"the norm of {name} is not at most {claim!r}"
    wide = matrix if len(matrix) <= len(matrix[0]) else transpose(matrix)
    gram = matmul(wide, transpose(wide))
    if sum(row[i] for i, row in enumerate(gram)) <= n * n:
        return n
    require(all(row[i] < n * n for i, row in enumerate(gram)), reason)
    slack = [[(i == j) - x / (n * n) for j, x in enumerate(row)] for i, row in enumerate(gram)]
    factor = [[0.0] * len(slack) for _ in slack]
    for i, row in enumerate(factor):
        for j in range(i):
            row[j] = (float(slack[i][j]) - sum(map(mul, row[:j], factor[j]))) / factor[j][j]
        pivot = float(slack[i][i]) - 1e-10 - sum(map(mul, row, row))
        require(pivot > 0, reason)
        row[i] = math.sqrt(pivot)
    r = [[Fraction(round(x * 2**60), 2**60) for x in row] for row in factor]
    for i, (slack_row, factored_row) in enumerate(zip(slack, matmul(r, transpose(r)), strict=True)):
        residual = [x - y for x, y in zip(slack_row, factored_row, strict=True)]
        require(2 * residual[i] >= sum(map(abs, residual)), reason)
    return n


# The weights


class WeightsFile:
    """A safetensors file. Each tensor must be taken, so that none that acts on the outputs is overlooked."""

    def __init__(self, content: bytes) -> None:
        start = 8 + int.from_bytes(content[:8], "little")
        self.tensors = parse(content[8:start])
        self.data = content[start:]
        self.text = self.tensors.pop("__metadata__")["lipserve"]
        self.options = parse(self.text)
        self.unread_bytes = len(self.data)

    def take(self, name: str) -> Matrix:
        entry = self.tensors.pop(name)
        begin, end = entry["data_offsets"]
        shape = entry["shape"]
        require(entry["dtype"] == "F32" and len(shape) in (1, 2) and begin >= 0, f"{name} is not a float32 matrix")
        self.unread_bytes -= 4 * math.prod(map(index, shape))
        require(self.unread_bytes >= 0 and min(shape) > 0, f"{name} is empty, or the tensors are larger than the file")
        flat = [*map(Fraction, struct.unpack(f"<{math.prod(shape)}f", self.data[begin:end]))]
        return [flat[start : start + shape[-1]] for start in range(0, len(flat), shape[-1])]

    def layer(self, prefix: str) -> Layer:
        hops = [k for k in range(129) if f"{prefix}.weight.{k}" in self.tensors]
        require(hops, f"{prefix} has no weights")
        return {k: self.take(f"{prefix}.weight.{k}") for k in hops}


# The proofs


def check_layers(layers: list[Layer], mu: Fraction, gain: Fraction, witness: Any, claims: dict[str, Fraction]) -> None:
    """Prove that each claim bounds the Lipschitz constant of these layers.

    `gain` is the product of the Lipschitz constants of the activations between them. The product bound is
    gain · ∏ Σ_k μ^k ‖W_k‖, and the envelope bound is ‖gain · ∏ Σ_k μ^k |W_k|‖, with |·| taken entry by entry.
    """
    require(len(layers) <= 65 and sum(map(max, layers)) <= 512, "the weights are deeper than any lipserve model")
    product = gain
    for depth, (layer, norms) in enumerate(zip(layers, witness["weight_norms"], strict=True)):
        product *= sum(mu**k * norm(w, norms[str(k)], f"layer {depth}, hop {k},") for k, w in layer.items())
    require(product <= claims.get("product_bound", product), "the product of the norms is above product_bound")
    if (envelope := claims.get("envelope_bound")) is not None:
        # G = gain · ∏ Σ_k μ^k |W_k| has no negative entry, so v > 0 and G Gᵀ v ≤ ϑ² v prove ‖G‖ ≤ ϑ (Collatz–Wielandt).
        layer_sums = [weighted_abs_sum((mu**k, w) for k, w in layer.items()) for layer in layers]
        vector = image = [[nonnegative(x)] for x in witness["envelope_vector"]]
        for matrix in [*map(transpose, reversed(layer_sums)), *layer_sums]:
            image = matmul(matrix, image)
        condition = all(v > 0 and gain**2 * x <= envelope**2 * v for [x], [v] in zip(image, vector, strict=True))
        require(condition and envelope >= 0, "envelope_vector does not prove envelope_bound")


def claims_of(document: Any) -> dict[str, Fraction]:
    return {
        name: nonnegative(document[name]) for name in ("envelope_bound", "product_bound") if document[name] is not None
    }


def check_layered(
    file: WeightsFile, certificate: Any, trusted: set[int], mu: Fraction, claims: dict[str, Fraction]
) -> None:
    options = file.options
    witness = certificate["witness"]
    layers = [file.layer(f"layers.{depth}") for depth in range(len(options["hidden"]) + 1)]
    layers[0] = {k: zero_columns(w, trusted) for k, w in layers[0].items()}
    slope = SLOPES[options["activation"]]
    require(witness["activation_slope"] == slope, f"activation_slope is not {slope}")
    if options["activation"] == "maxmin" or options["defence"] == "svd":
        require("envelope_bound" not in claims, "the envelope does not hold for maxmin or a low-rank operator")
    for name in {"input_gain", "output_gain"} & file.tensors.keys():
        require(all(abs(x) <= 1 for row in file.take(name) for x in row), f"{name} is not between −1 and 1")
    if "linear_path" in file.tensors:
        path = transpose(file.take("linear_path"))
        width = len(next(iter(layers[0].values()))[0])
        path = zero_columns(path, {j for j in range(len(path[0])) if j % width in trusted})
        path_norm = norm(path, certificate["linear_path_bound"], "linear_path")
        claims = {name: claim - path_norm for name, claim in claims.items()}
    check_layers(layers, mu, Fraction(slope) ** (len(layers) - 1), witness, claims)


def check_equilibrium(
    file: WeightsFile, certificate: Any, trusted: set[int], mu: Fraction, claims: dict[str, Fraction]
) -> None:
    """Prove the claims for an equilibrium network, whose layers are fixed points of contractions.

    If a layer's input changes by Δl, its state changes by |Δx| ≤ (d |W||P| + μ |W||Q|) |Δl| + μ |W||U| |Δx|, entry by
    entry or in norm. W, P, Q and U are its tensors `out`, `own`, `neighbour` and `state`, and d bounds M's row sums.
    """
    witness = certificate["witness"]
    d = nonnegative(certificate["row_sum"])
    gain = Fraction(1)
    previous_series = None
    require(witness["row_sum"] == d and len(witness["states"]) == len(file.options["hidden"]), "the witness differs")
    for depth, proof in enumerate(witness["states"]):
        out = file.take(f"states.{depth}.out")
        magnitudes = {}
        norms = {}
        for name in ("own", "neighbour", "state"):
            weight = zero_columns(file.take(f"states.{depth}.{name}"), () if depth or name == "state" else trusted)
            magnitudes[name] = matmul(weighted_abs_sum([(1, out)]), weighted_abs_sum([(1, weight)]))
            pairs = zip((magnitudes[name], weight, out), proof[name], strict=True)
            product_norm, first, second = (norm(matrix, claim, f"states.{depth}.{name}") for matrix, claim in pairs)
            norms[name] = min(product_norm, first * second)
        q = mu * norms["state"]
        contracts = q <= nonnegative(witness["factors"][depth]) <= nonnegative(certificate["q"]) < 1
        require(contracts, f"layer {depth} does not contract by q")
        gain *= (d * norms["own"] + mu * norms["neighbour"]) / (1 - q)
        if "envelope_bound" not in claims:
            continue
        # Z ≥ 0 and Z ≥ S + A Z give Z ≥ Σ_k A^k S, one term at a time.
        source = weighted_abs_sum([(d, magnitudes["own"]), (mu, magnitudes["neighbour"])])
        source = source if previous_series is None else matmul(source, previous_series)
        previous_series = zero_columns([[nonnegative(x) for x in row] for row in proof["series"]], trusted)
        required = weighted_abs_sum([(1, source), (mu, matmul(magnitudes["state"], previous_series))])
        enough = (z >= x for rows in zip(previous_series, required, strict=True) for z, x in zip(*rows, strict=True))
        require(all(enough), f"the series of layer {depth} is too small")
    readout = [file.layer(f"readout.{depth}") for depth in (0, 1)]
    first_layer = {0: previous_series or []}
    for name, part, layers, factor in (("product", "readout", [], gain), ("envelope", "whole", [first_layer], 1)):
        if (claim := claims.get(f"{name}_bound")) is not None:
            part_claims = claims_of(witness[part])
            check_layers([*layers, *readout], mu, Fraction(1), witness[part], part_claims)
            require(factor * min(part_claims.values()) <= claim, f"the weights give more than {name}_bound")


def check_binding(certificate: Any, content: bytes, file: WeightsFile) -> set[int]:
    """Check that the certificate belongs to this file and has its scales. Returns the trusted input columns."""
    options = file.options
    digest = hashlib.sha256(content).hexdigest()
    require(certificate["weights_sha256"] == digest, "the weights file does not have the hash in weights_sha256")
    require(certificate.get("model", f"m-{digest[:32]}") == f"m-{digest[:32]}", "model is not the id of these weights")
    options_digest = hashlib.sha256(file.text.encode()).hexdigest()
    claimed_digest = certificate.get("options_sha256", options_digest)
    require(claimed_digest == options_digest, "the options do not have the hash in options_sha256")
    known = certificate["format_version"] in (1, 2) and options["format_version"] in (1, 2, 3)
    require(known, "format_version is newer, or not a number")
    later_options = [options.get(name) for name in ("window", "clock", "pooling", "trusted_features")]
    require(options["format_version"] > 1 or not any(later_options), "the weights have options that their format lacks")
    require(options["defence"] in (None, "adversarial", "spectral", "svd"), "this defence has no certificate")
    features = len(certificate["input_scale"])
    window = options.get("window") or 1
    require(features * index(window) <= len(content), "input_scale is not that of the weights")
    scale = certificate["input_scale"] * window + [1] * (4 if options.get("clock") else 0)
    require(features and [scale] == file.take("input_scale"), "input_scale is not that of the weights")
    require([certificate["output_scale"]] == file.take("output_scale"), "output_scale is not that of the weights")
    trusted_names = options.get("trusted_features") or ()
    positions = {name: column for column, name in enumerate(options.get("feature_names") or ())}
    trusted = {positions[feature] if isinstance(feature, str) else feature for feature in trusted_names}
    require(set(certificate.get("trusted_features", ())) == trusted, "trusted_features is not that of the options")
    return {j for j in range(len(scale)) if j >= features * window or j % features in trusted}


def _check(certificate: Any, content: bytes) -> str:
    require(certificate["lipschitz_bound"] is not None, "the certificate promises nothing: lipschitz_bound is null")
    file = WeightsFile(content)
    options = file.options
    trusted = check_binding(certificate, content, file)
    claims = claims_of(certificate)
    bound = nonnegative(certificate["lipschitz_bound"])
    mu = nonnegative(certificate["witness"]["operator_norm"])
    require(bound == min(claims.values()), "lipschitz_bound is not the smaller of envelope_bound and product_bound")
    require(claims.get(f"{certificate['method']}_bound") == bound, "method does not name the smaller bound")
    require(mu >= 1 or options["aggregation"] != "sym" or options["defence"] == "svd", "a sym operator has a norm of 1")
    require(nonnegative(certificate["attained"] or 0) <= bound, "attained is above lipschitz_bound")
    is_equilibrium = options["architecture"] == "equilibrium"
    is_sum_pooled = options.get("pooling") == "sum"
    if certificate["graphs"] == "any":
        unit_norm = options["aggregation"] == "sym" and options["defence"] != "svd" and mu == 1
        holds_anywhere = unit_norm and not is_equilibrium and not is_sum_pooled
        require(holds_anywhere, 'graphs is "any", but that needs aggregation "sym" and an operator_norm of 1')
        where = "any graph"
    else:
        require(nonnegative(certificate["graphs"]) == mu, "graphs is not the witness's operator_norm")
        where = f"any graph whose operator has a norm of at most {certificate['graphs']!r}"
        where += f" and row sums of at most {certificate['row_sum']!r}" if is_equilibrium else ""
    if is_sum_pooled:
        # A sum over n nodes stretches a change by at most √n, and a mean by at most 1.
        require(certificate["largest_graph"] >= 1, "largest_graph is under 1")
        root = Fraction(math.isqrt(certificate["largest_graph"] * 4**80) + 1, 2**80)
        claims = {name: claim / root for name, claim in claims.items()}
        where += f", in parts of up to {certificate['largest_graph']} nodes"
    check_network = check_equilibrium if is_equilibrium else check_layered
    check_network(file, certificate, trusted, mu, claims)
    unread = [
        name for name in file.tensors if not name.endswith((".bias", "pooled_bias", ".edge", "_offset", "error_scale"))
    ]
    if options["format_version"] >= 3:
        # A grid's case and the profile of the training inputs only lead to refusals and warnings.
        unread = [name for name in unread if name != "case" and not name.startswith("input_profile.")]
    require(not unread, f"the weights have tensors that no bound covers: {unread}")
    fixed = f", while the input columns {sorted(trusted)} stay the same" if trusted else ""
    return (
        f"Proven: on {where}, the outputs move by at most {certificate['lipschitz_bound']!r} times the change in the "
        f"inputs{fixed}. Both are ℓ2 norms, in units of output_scale and input_scale."
    )


def check(certificate: bytes, weights: bytes) -> str:
    """Return a statement of what is proven. `certificate` is JSON or a DSSE envelope, whose signature is ignored."""
    try:
        document = parse(certificate)
        if "payload" in document:
            require(document.keys() <= {"payload", "payloadType", "signatures"}, "the envelope has unknown fields")
            document = parse(decode_base64(document["payload"]))
        return _check(document, weights)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise RefusedError(f"the certificate or the weights are malformed ({error!r:.100})") from None


if __name__ == "__main__":
    try:
        require(len(sys.argv) == 3, "the arguments must be CERTIFICATE and WEIGHTS")
        print(check(*(Path(name).read_bytes() for name in sys.argv[1:])))
    except (RefusedError, OSError) as refusal:
        sys.exit(f"Refused: {refusal}.")
