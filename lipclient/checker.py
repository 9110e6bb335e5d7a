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

SLOPES = {"relu": 1, "leaky_relu": 1, "elu": 1, "tanh": 1, "sigmoid": 0.25, "silu": 1.0999, "maxmin": 1}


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
        shape, entries = self.take_flat(name, "F32", (1, 2))
        flat = [*map(Fraction, entries)]
        return [flat[start : start + shape[-1]] for start in range(0, len(flat), shape[-1])]

    def take_flat(self, name: str, dtype: str, dimensions: Collection[int]) -> tuple[list[int], tuple[Any, ...]]:
        """The shape and the entries of a tensor of `F32` or `I64`."""
        entry = self.tensors.pop(name)
        begin, end = entry["data_offsets"]
        shape = entry["shape"]
        kind = "a float32 matrix" if dtype == "F32" else "a table of int64"
        require(entry["dtype"] == dtype and len(shape) in dimensions and begin >= 0, f"{name} is not {kind}")
        self.unread_bytes -= (4 if dtype == "F32" else 8) * math.prod(map(index, shape))
        require(self.unread_bytes >= 0 and min(shape) > 0, f"{name} is empty, or the tensors are larger than the file")
        return shape, struct.unpack(f"<{math.prod(shape)}{'f' if dtype == 'F32' else 'q'}", self.data[begin:end])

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


def activation_gain(options: Any, witness: Any) -> Fraction:
    """The product of the Lipschitz constants of the activations. None follows the hidden layers in `linear_layers`."""
    later_options = [options.get(name) is not None for name in ("negative_slope", "linear_layers", "head_layers")]
    require(options["format_version"] > 3 or not any(later_options), "the weights have options that their format lacks")
    slope = Fraction(SLOPES[options["activation"]])
    if (negative_slope := options.get("negative_slope")) is not None:
        require(options["activation"] in ("leaky_relu", "elu"), "this activation has no negative_slope")
        slope = max(slope, nonnegative(negative_slope))
    require(witness["activation_slope"] == slope, f"activation_slope is not {float(slope):g}")
    linear_layers = {index(position) for position in options.get("linear_layers") or ()}
    return slope ** len(set(range(len(options["hidden"]))) - linear_layers)


def check_layered(
    file: WeightsFile, certificate: Any, trusted: set[int], mu: Fraction, claims: dict[str, Fraction]
) -> None:
    options = file.options
    witness = certificate["witness"]
    layers = [file.layer(f"layers.{depth}") for depth in range(len(options["hidden"]) + 1)]
    layers[0] = {k: zero_columns(w, trusted) for k, w in layers[0].items()}
    gain = activation_gain(options, witness)
    # The pooling commutes with the bounds of layers that read no neighbours, so these may run after it.
    head = layers[len(layers) - index(options.get("head_layers") or 0) :]
    require(all(layer.keys() == {0} for layer in head), "a layer after the pooling reads neighbours")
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
    check_layers(layers, mu, gain, witness, claims)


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


def check_consensus(file: WeightsFile, certificate: Any, claims: dict[str, Fraction]) -> dict[str, Fraction]:
    """Prove the claims for a forecast that is held to a consensus, given the claims returned for its network.

    The forecast is the network's, clipped to within a margin of two of its linear estimates. It moves no further than
    the argument that moves most, so its bound is √(L² + ‖E‖²), where the matrix E stacks all estimates. No sensor may
    be read by two estimates of one node, or by an estimate of itself: that is what makes it survive faults.
    """
    shape, weights = file.take_flat("consensus.weights", "F32", (5,))
    nodes, groups, size, width, steps = shape
    peers_shape, peers = file.take_flat("consensus.peers", "I64", (3,))
    _, columns = file.take_flat("consensus.columns", "I64", (1,))
    require(all(x >= 0 for row in file.take("consensus.margin") for x in row), "consensus.margin is negative")
    require(groups == 2 * file.options["faults"] == 2 * certificate["faults"], "faults is not that of the weights")
    fits = peers_shape == shape[:3] and len(set(columns)) == len(columns) == width and min(columns) >= 0
    require(fits and min(peers) >= 0 and max(peers) < nodes, "consensus.peers or consensus.columns does not fit")
    for node in range(nodes):
        read = {node, *peers[node * groups * size : (node + 1) * groups * size]}
        require(len(read) == 1 + groups * size, f"the groups of node {node} overlap, or hold the node itself")
    # v > 0 and |E|ᵀ |E| v ≤ n² v prove ‖E‖ ≤ n (Collatz–Wielandt). Every float32 is a whole multiple of 2⁻¹⁴⁹.
    sizes = [int(math.ldexp(abs(x), 149)) for x in weights]
    vector = [math.ceil(nonnegative(x) * 2**80) for row in certificate["witness"]["consensus_vector"] for x in row]
    require(len(vector) == nodes * width and min(vector) > 0, "consensus_vector is not positive, or has another shape")
    image = [0] * len(vector)
    block = size * width
    for group in range(nodes * groups):
        places = [peer * width + j for peer in peers[group * size : (group + 1) * size] for j in range(width)]
        rows = [sizes[group * block * steps + step : (group + 1) * block * steps : steps] for step in range(steps)]
        outputs = [sum(map(mul, row, map(vector.__getitem__, places))) for row in rows]
        for place, column in zip(places, zip(*rows, strict=True), strict=True):
            image[place] += sum(map(mul, column, outputs))
    square = nonnegative(certificate["consensus_bound"]) ** 2
    proven = all(x <= square * 4**149 * v for x, v in zip(image, vector, strict=True))
    require(proven, "consensus_vector does not prove consensus_bound")
    network_claims = claims_of(certificate["witness"]["network"])
    for name, claim in claims.items():
        require(network_claims[name] ** 2 + square <= claim**2, f"the network and the consensus give more than {name}")
    return network_claims


def check_correlation_edges(file: WeightsFile, certificate: Any) -> None:
    """They join the graph's own edges. With weights that are not negative, that is just another graph."""
    file.take_flat("correlation_edges.neighbours", "I64", (2,))
    weights = file.take("correlation_edges.weights")
    holds = certificate["graphs"] == "any" and all(x >= 0 for row in weights for x in row)
    require(holds, "correlation_edges need a bound for any graph, and weights that are not negative")


def check_binding(certificate: Any, content: bytes, file: WeightsFile) -> set[int]:
    """Check that the certificate belongs to this file and has its scales. Returns the trusted input columns."""
    options = file.options
    digest = hashlib.sha256(content).hexdigest()
    require(certificate["weights_sha256"] == digest, "the weights file does not have the hash in weights_sha256")
    require(certificate.get("model", f"m-{digest[:32]}") == f"m-{digest[:32]}", "model is not the id of these weights")
    options_digest = hashlib.sha256(file.text.encode()).hexdigest()
    claimed_digest = certificate.get("options_sha256", options_digest)
    require(claimed_digest == options_digest, "the options do not have the hash in options_sha256")
    known = certificate["format_version"] in (1, 2, 3) and options["format_version"] in (1, 2, 3, 4)
    require(known, "format_version is newer, or not a number")
    later_options = [options.get(name) for name in ("window", "clock", "pooling", "trusted_features")]
    require(options["format_version"] > 1 or not any(later_options), "the weights have options that their format lacks")
    require(options["defence"] in (None, "adversarial", "spectral", "svd"), "this defence has no certificate")
    features = len(certificate["input_scale"])
    window = options.get("window") or 1
    require(features * index(window) <= len(content), "input_scale is not that of the weights")
    positions = {name: column for column, name in enumerate(options.get("feature_names") or ())}

    def features_in(option: str) -> list[int]:
        return [positions[feature] if isinstance(feature, str) else feature for feature in options.get(option) or ()]

    is_version_4 = options["format_version"] >= 4
    known_features = features_in("known_features") if is_version_4 else []
    future_steps = index(options["horizon"]) if known_features else 0
    require(len(known_features) * future_steps <= len(content), "input_scale is not that of the weights")
    readings = [*range(features)] * window + known_features * future_steps
    clock = options.get("clock")
    times = 0 if not clock else 11 if is_version_4 and clock.get("weekly") is True else 4
    scale = [certificate["input_scale"][feature] for feature in readings] + [1] * times
    require(features and [scale] == file.take("input_scale"), "input_scale is not that of the weights")
    require([certificate["output_scale"]] == file.take("output_scale"), "output_scale is not that of the weights")
    trusted = set(features_in("trusted_features"))
    require(set(certificate.get("trusted_features", ())) == trusted, "trusted_features is not that of the options")
    return {j for j in range(len(scale)) if j >= len(readings) or readings[j] in trusted}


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
    faults = options.get("faults") if options["format_version"] >= 4 else None
    require((certificate.get("faults") or 0) == (faults or 0), "faults is not that of the weights")
    if faults:
        require(not is_equilibrium and not is_sum_pooled, "only a layered forecast has a consensus")
        claims = check_consensus(file, certificate, claims)
    if "correlation_edges.weights" in file.tensors and options["format_version"] >= 4:
        check_correlation_edges(file, certificate)
    check_network = check_equilibrium if is_equilibrium else check_layered
    check_network(file, certificate, trusted, mu, claims)
    unread = [
        name for name in file.tensors if not name.endswith((".bias", "pooled_bias", ".edge", "_offset", "error_scale"))
    ]
    if options["format_version"] >= 3:
        # A grid's case and the profile of the training inputs only lead to refusals and warnings.
        unread = [name for name in unread if name != "case" and not name.startswith("input_profile.")]
    if options["format_version"] >= 4:
        # The bound is about the inputs once any missing ones are filled in, and the band is not certified.
        unread = [name for name in unread if not name.startswith(("imputer.", "donors.", "band."))]
    require(not unread, f"the weights have tensors that no bound covers: {unread}")
    fixed = f", while the input columns {sorted(trusted)} stay the same" if trusted else ""
    groups = f" Each node has {2 * faults} estimates from separate groups of other nodes." if faults else ""
    return (
        f"Proven: on {where}, the outputs move by at most {certificate['lipschitz_bound']!r} times the change in the "
        f"inputs{fixed}. Both are ℓ2 norms, in units of output_scale and input_scale.{groups}"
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
