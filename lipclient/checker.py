"""Checks a lipserve certificate against its weights, in exact rational arithmetic.

    python checker.py CERTIFICATE WEIGHTS

This file stands alone: it needs Python 3.11 and nothing else. It exits 0 if the bound is proven, and 1 with the reason
if not. The witness and the floating-point factorisations are only hints, so a wrong one can cause a refusal
but never a false proof. M is the graph's operator, μ ≥ ‖M‖, and matrices are lists of rows, [out, in].
"""

import base64
import cmath
import hashlib
import json
import math
import struct
import sys
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction
from operator import index, mul
from pathlib import Path
from typing import Any

Matrix = list[list[Fraction]]
Layer = dict[int, Matrix]
"""The weights W_k, by hop k, of the layer H ↦ Σ_k M^k H W_kᵀ + b."""

SparseRows = list[dict[int, float]]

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


def root_above(square: Fraction | int) -> Fraction:
    return Fraction(math.isqrt(math.ceil(square * 4**80)) + 1, 2**80)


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

    def take_case(self) -> bytes:
        begin, end = self.tensors.pop("case")["data_offsets"]
        return self.data[begin:end]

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


# The linear path of a power grid


def leading_buses(buses: dict[str, Any], branches: list[Any]) -> dict[str, str]:
    """Buses that closed switches join are one node. Its leader is its first slack bus, or else its first PV bus."""
    groups = {name: [name] for name in buses}
    for branch in branches:
        circuit = branch["circuit"] or {}
        is_switch = circuit.get("tap") == 1 and not any(value for name, value in circuit.items() if name != "tap")
        if is_switch and all(branch["closed"]) and branch["rating_mva"] is None:
            first, second = (groups[end] for end in branch["ends"])
            if first is not second:
                first += second
                groups.update(dict.fromkeys(second, first))
    ranks = {name: (("slack", "PV", "PQ").index(bus["type"]), place) for place, (name, bus) in enumerate(buses.items())}
    return {name: min(group, key=ranks.__getitem__) for name, group in groups.items()}


def admittances(case: Any, outages: list[str]) -> Iterator[tuple[str, str, complex]]:
    """The terms (i, k, Y_ik) of the bus admittance matrix, from MATPOWER's branch model and the shunts."""
    for bus in case["buses"]:
        if bus["in_service"]:
            yield bus["id"], bus["id"], complex(bus["shunt_mw"], bus["shunt_mvar"]) / case["base_mva"]
    for branch in case["branches"]:
        circuit = branch["circuit"]
        if not circuit or not (circuit["r"] or circuit["x"]) or branch["id"] in outages:
            continue
        series = 1 / complex(circuit["r"], circuit["x"])
        half = complex(circuit["g"], circuit["charging"]) / 2
        ratios = (cmath.rect(circuit["tap"], math.radians(circuit["shift_degree"])), 1)
        own = series + half if all(branch["closed"]) else half + half * series / (series + half)
        for near, far in ((0, 1), (1, 0)):
            if branch["closed"][near]:
                yield branch["ends"][near], branch["ends"][near], own / abs(ratios[near]) ** 2
            if all(branch["closed"]):
                yield branch["ends"][near], branch["ends"][far], -series / (ratios[near].conjugate() * ratios[far])


def linearise(case: Any, certificate: Any, input_scale: list[float]) -> tuple[SparseRows, list[float], list[float]]:
    """The Jacobian J at the witness's point, and the diagonals of W and O in the linear path O J⁻¹ W.

    Node k has the unknowns 2k and 2k + 1, its angle and magnitude. Its two equations give P and Q, each divided by the
    node's absolute admittances, or else give that unknown. The point must solve them at the case's schedule.
    """
    buses = {bus["id"]: bus for bus in case["buses"] if bus["in_service"]}
    require(len(buses) <= 6000, "the grid is larger than any that has a certificate")
    point = dict(zip(buses, certificate["witness"]["operating_point"], strict=True))
    require(all(0.1 < vm < 3 and abs(va) < 720 for vm, va in point.values()), "operating_point is out of range")
    level = float(nonnegative(certificate["witness"]["load_level"]))
    leader = leading_buses(buses, case["branches"])
    members: dict[str, list[Any]] = {name: [] for name in leader.values()}
    for name, bus in buses.items():
        members[leader[name]].append(bus)
    first = {name: 2 * node for node, name in enumerate(members)}
    terms: dict[str, list[tuple[str, complex]]] = {name: [] for name in members}
    for near, far, admittance in admittances(case, certificate["outages"]):
        terms[leader[near]].append((leader[far], admittance))
    rows: SparseRows = []
    weights = []
    gains = []
    for name, group in members.items():
        bus = buses[name]
        vm, va = point[name]
        size = math.fsum(abs(admittance) for _, admittance in terms[name]) or 1.0
        mismatch = -level * sum(complex(one["p_mw"], one["q_mvar"]) for one in group) / case["base_mva"] / size
        slopes: dict[int, complex] = {}
        for far, admittance in terms[name]:
            far_vm, far_va = point[far]
            power = cmath.rect(vm * far_vm, math.radians(va - far_va)) * admittance.conjugate() / size
            mismatch += power
            columns = (first[name], first[far], first[name] + 1, first[far] + 1)
            for column, slope in zip(columns, (1j * power, -1j * power, power / vm, power / far_vm), strict=True):
                slopes[column] = slopes.get(column, 0) + slope
        per_unit = math.sqrt(len(group)) / case["base_mva"] / size
        is_slack = bus["type"] == "slack"
        is_pq = bus["type"] == "PQ"
        rows.append({first[name]: 1.0} if is_slack else {column: x.real for column, x in slopes.items()})
        rows.append({column: x.imag for column, x in slopes.items()} if is_pq else {first[name] + 1: 1.0})
        weights += [
            0 if is_slack else input_scale[0] * per_unit,
            input_scale[1] * per_unit if is_pq else input_scale[2],
        ]
        vm_scale, va_scale = (scale / math.sqrt(len(group)) for scale in certificate["output_scale"])
        gains += [0 if is_slack else math.degrees(1) / va_scale, 1 / vm_scale]
        errors = [va - bus["slack_angle_degree"] if is_slack else mismatch.real]
        errors.append(mismatch.imag if is_pq else vm - bus["vm_setpoint_pu"])
        require(all(abs(error) < 1e-11 for error in errors), f"operating_point is no power flow at the bus {name!r}")
    return rows, weights, gains


def inverse_columns(matrix: SparseRows) -> Iterator[list[float]]:
    """The columns of an approximate inverse, by sparse Gaussian elimination. They are only a hint."""
    rows = [dict(row) for row in matrix]
    holders: dict[int, set[int]] = {column: set() for column in range(len(rows))}
    for position, row in enumerate(rows):
        for column in row:
            holders[column].add(position)
    eliminations = []
    pivots = []
    while holders:
        column = min(holders, key=lambda column: len(holders[column]))
        entries = {position: rows[position].pop(column) for position in holders.pop(column)}
        pivot = max(entries, key=lambda position: abs(entries[position]))
        diagonal = entries.pop(pivot)
        pivots.append((column, pivot, diagonal))
        eliminations += [(position, pivot, entry / diagonal) for position, entry in entries.items()]
        require(len(eliminations) < 10**6, "the grid is denser than any real one")
        for other, x in rows[pivot].items():
            holders[other] = (holders[other] - {pivot}).union(entries)
            for position, entry in entries.items():
                rows[position][other] = rows[position].get(other, 0) - entry / diagonal * x
    for unit in range(len(rows)):
        side = [float(position == unit) for position in range(len(rows))]
        for position, pivot, factor in eliminations:
            side[position] -= factor * side[pivot]
        solution = [0.0] * len(rows)
        for column, pivot, diagonal in reversed(pivots):
            known = sum(map(mul, rows[pivot].values(), map(solution.__getitem__, rows[pivot])))
            solution[column] = (side[pivot] - known) / diagonal
        yield solution


def check_inverse_norm(jacobian: SparseRows, weights: list[float], gains: list[float], claim: Fraction) -> None:
    """Prove ‖O J⁻¹ W‖ ≤ `claim`, for every J whose rows are within 2⁻⁴⁰ of these, which covers the rounding of any.

    For any X, with R = I − J X and ‖R‖ < 1, the norm is at most ‖O X W‖ + ‖O X‖ ‖R W‖ / (1 − ‖R‖). J and X are held as
    whole multiples of 2⁻⁶⁰. All norms but the first are Frobenius norms, and so is that one on a large grid.
    """
    one = 2**60
    size = len(jacobian)
    rows = [(list(row), [round(x * one) for x in row.values()]) for row in jacobian]
    outputs = [Fraction(gain * (1 + 2**-40)) for gain in gains]
    unit = math.lcm(*(gain.denominator for gain in outputs))
    whole_gains = [int(gain * unit) for gain in outputs]
    squares = dict.fromkeys(("X", "XW", "R", "RW", "OX", "OXW"), Fraction())
    path = []
    for column, (hint, rough_weight) in enumerate(zip(inverse_columns(jacobian), weights, strict=True)):
        weight = Fraction(rough_weight * (1 + 2**-40))
        x = [round(entry * one) for entry in hint]
        residual = [sum(map(mul, values, map(x.__getitem__, places))) for places, values in rows]
        residual[column] -= one * one
        image = list(map(mul, whole_gains, x))
        for name, vector, scale in (("X", x, one), ("R", residual, one * one), ("OX", image, one * unit)):
            square = Fraction(sum(map(mul, vector, vector)), scale * scale)
            squares[name] += square
            squares[f"{name}W"] += square * weight * weight
        if size <= 1000 and weight:
            share = weight * 2**40 / (one * unit * claim)
            path.append([Fraction(entry * share.numerator // share.denominator, 2**40) for entry in image])
    norms = {name: root_above(square) for name, square in squares.items()}
    rounding = root_above(size) / 2**40
    contraction = norms["R"] + rounding * norms["X"]
    require(contraction < 1, "the grid's Jacobian is too near singular")
    allowed = claim - norms["OX"] * (norms["RW"] + rounding * norms["XW"]) / (1 - contraction)
    if norms["OXW"] > allowed:
        require(path and allowed > claim / 2, "the norm of the grid's linear path is not at most linear_path_bound")
        norm(path, float(allowed / claim) - (size + 1) / 2**40, "the grid's linear path, as a share of its bound,")


def check_power_flow(file: WeightsFile, certificate: Any, trusted: set[int]) -> Fraction:
    """Prove and return the bound on the linear path of a `power_flow` model, on the certificate's topology."""
    content = file.take_case()
    case = parse(content)
    require(hashlib.sha256(content).hexdigest() == certificate["case_sha256"], "the case has another hash")
    require(case["format_version"] == 1, "the case's format_version is newer")
    known = {branch["id"] for branch in case["branches"] if any((branch["circuit"] or {}).get(part) for part in "rx")}
    require(type(certificate["outages"]) is list and known >= {*certificate["outages"]}, "outages are not branches")
    require(file.options["aggregation"] == "sym" and certificate["graphs"] == 1, "graphs is not 1")
    file.take_flat("branch_readout", "F32", (3,))  # It gives the branch flows, and the bound is on the voltages.
    input_scale = [0 if column in trusted else certificate["input_scale"][column] for column in range(3)]
    claim = nonnegative(certificate["linear_path_bound"])
    check_inverse_norm(*linearise(case, certificate, input_scale), claim)
    return claim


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
        root = root_above(index(certificate["largest_graph"]))
        claims = {name: claim / root for name, claim in claims.items()}
        where += f", in parts of up to {certificate['largest_graph']} nodes"
    faults = options.get("faults") if options["format_version"] >= 4 else None
    require((certificate.get("faults") or 0) == (faults or 0), "faults is not that of the weights")
    if faults:
        require(not is_equilibrium and not is_sum_pooled, "only a layered forecast has a consensus")
        claims = check_consensus(file, certificate, claims)
    if "correlation_edges.weights" in file.tensors and options["format_version"] >= 4:
        check_correlation_edges(file, certificate)
    is_grid = options.get("task") == "power_flow"
    require(
        is_grid or certificate.get("case_sha256") is certificate.get("outages") is None, "the model has no topology"
    )
    if is_grid:
        require(not (is_equilibrium or faults or is_sum_pooled), "a power_flow model has a plain layered network")
        path_norm = check_power_flow(file, certificate, trusted)
        claims = {name: claim - path_norm for name, claim in claims.items()}
        out = f"the branches {certificate['outages']}" if certificate["outages"] else "no branch"
        share = f"{certificate['witness']['load_level']:g} times its schedule"
        where = (
            f"the case {certificate['case_sha256']} with {out} out, linearised at the witness's solution for {share}"
        )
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
    has_imputer = "imputer.max_age" in file.tensors
    filled = " A reading that was filled in counts as an input." if has_imputer else ""
    groups = f" Each node has {2 * faults} estimates from separate groups of other nodes." if faults else ""
    return (
        f"Proven: on {where}, the outputs move by at most {certificate['lipschitz_bound']!r} times the change in the "
        f"inputs{fixed}. Both are ℓ2 norms, in units of output_scale and input_scale.{filled}{groups}"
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
