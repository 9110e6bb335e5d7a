"""pandapower's transformers as a star (T) model: one leg per winding, and the magnetising admittance at the centre."""

import cmath
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations

from lipcore.errors import InputError
from lipcore.formats.grids.grid import Grid
from lipcore.formats.grids.pandapower_tables import Element
from lipcore.powerflow.case import Circuit


@dataclass(frozen=True)
class _Leg:
    bus: int
    impedance: complex
    """In per unit on the grid's base, referred to the star point."""
    ratio: complex
    """The winding's voltage, with its tap and phase shift, divided by the base voltage of its bus."""


def add_transformer(
    element: Element, grid: Grid, bus_kv: Mapping[int, float], opened: Collection[int]
) -> Circuit | None:
    """Add a transformer by the star-mesh transform, and return its π model if one is exact.

    The impedance between legs i and j is z_i + z_j + z_i z_j y, where y is the magnetising admittance plus that of any
    third leg. `opened` holds the buses at which its switch is open.
    """
    if element.flag("tap_dependency_table") or element.flag("tap_dependent_impedance"):
        raise InputError(
            f"In grid, {element.table} {element.index} takes its values from a tap characteristic, which is not "
            "evaluated. Write the values for its present tap into the table, and turn the characteristic off."
        )
    if element.table == "trafo":
        parallel = element.positive("parallel", 1)
        rating = element.positive("sn_mva")
        impedances = _two_windings(element, rating * parallel)
        shifts = {"lv": element.number("shift_degree", 0)}
    else:
        parallel = 1
        rating = element.positive("sn_hv_mva")
        impedances = _three_windings(element)
        shifts = {side: element.number(f"shift_{side}_degree", 0) for side in ("mv", "lv")}
    windings = []
    for side, impedance in impedances.items():
        bus = element.bus(f"{side}_bus", grid)
        tap = _tap(element, "tap", side) * _tap(element, "tap2", side)
        ratio = tap * cmath.rect(element.positive(f"vn_{side}_kv") / bus_kv[bus], -math.radians(shifts.get(side, 0)))
        if element.flag("tap_at_star_point"):
            impedance /= abs(tap) ** 2
        if grid.buses[bus].in_service or bus in opened:
            windings.append(_Leg(bus, impedance * grid.base_mva, ratio))
    legs = [leg for leg in windings if leg.bus not in opened]
    loss = element.number("pfe_kw", 0) / 1000
    total = element.number("i0_percent", 0) / 100 * rating
    magnetising = complex(loss, -math.sqrt(max(total**2 - loss**2, 0))) * parallel / grid.base_mva
    grid.open_branches += len(legs) < 2
    for first, second in combinations(legs, 2):
        rest = [leg.impedance for leg in legs if leg is not first and leg is not second]
        # A third leg with no impedance holds the centre at its own voltage, so nothing passes between these two.
        if all(rest):
            to_ground = magnetising + sum(1 / impedance for impedance in rest)
            series = first.impedance + second.impedance + first.impedance * second.impedance * to_ground
            grid.connect(first.bus, second.bus, series, ratios=(first.ratio, second.ratio))
    return _circuit(windings[0], windings[1], magnetising) if legs and len(windings) == len(impedances) == 2 else None


def _circuit(high: _Leg, low: _Leg, magnetising: complex) -> Circuit | None:
    """Convert the T model to a π model referred to the low side, or return None if its two shunts would differ."""
    if magnetising and not cmath.isclose(high.impedance, low.impedance):
        return None
    factor = 1 + high.impedance * magnetising / 2
    series = (high.impedance + low.impedance) * factor * abs(low.ratio) ** 2
    shunt = magnetising / factor / abs(low.ratio) ** 2
    tap, shift = cmath.polar(high.ratio / low.ratio)
    return Circuit(
        r=series.real, x=series.imag, charging=shunt.imag, g=shunt.real, tap=tap, shift_degree=math.degrees(shift)
    )


def _short_circuit(element: Element, side: str, rating: float) -> complex:
    """Return the short-circuit impedance between two windings, in per unit on 1 MVA."""
    total = element.number(f"vk{side}_percent")
    resistance = element.number(f"vkr{side}_percent")
    if abs(resistance) > abs(total):
        raise element.cell_error(f"vkr{side}_percent", f"at most its vk{side}_percent")
    return complex(resistance, math.copysign(math.sqrt(total**2 - resistance**2), total)) / 100 / rating


def _two_windings(element: Element, rating: float) -> dict[str, complex]:
    total = _short_circuit(element, "", rating)
    high = complex(
        total.real * element.number("leakage_resistance_ratio_hv", 0.5),
        total.imag * element.number("leakage_reactance_ratio_hv", 0.5),
    )
    return {"hv": high, "lv": total - high}


def _three_windings(element: Element) -> dict[str, complex]:
    """Return the star impedances of a three-winding transformer, in per unit on 1 MVA.

    vk_hv is measured from hv to mv, vk_mv from mv to lv, and vk_lv from lv to hv, each at the smaller rating.
    """
    high_mid, mid_low, low_high = (
        _short_circuit(
            element, f"_{first}", min(element.positive(f"sn_{first}_mva"), element.positive(f"sn_{second}_mva"))
        )
        for first, second in (("hv", "mv"), ("mv", "lv"), ("lv", "hv"))
    )
    half = (high_mid + mid_low + low_high) / 2
    return {"hv": half - mid_low, "mv": half - low_high, "lv": half - high_mid}


def _tap(element: Element, tap: str, side: str) -> complex:
    """Return the complex factor by which a tap changer scales this winding's voltage."""
    if f"{tap}_changer_type" in element.cells:
        kind = element.text(f"{tap}_changer_type")
    else:
        kind = "Ideal" if element.flag(f"{tap}_phase_shifter") else "Ratio"
    if element.text(f"{tap}_side") != side or kind not in ("Ratio", "Symmetrical", "Ideal"):
        return 1
    steps = element.number(f"{tap}_pos", math.nan) - element.number(f"{tap}_neutral", math.nan)
    if math.isnan(steps):
        return 1
    change = steps * element.number(f"{tap}_step_percent", 0) / 100
    angle = math.radians(element.number(f"{tap}_step_degree", 0))
    if kind != "Ideal":
        return 1 + cmath.rect(change, angle)
    return cmath.rect(1, steps * angle if angle else 2 * math.asin(change / 2))
