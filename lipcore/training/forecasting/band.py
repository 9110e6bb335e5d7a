"""Fits a forecast's band by conformalised quantile regression (Romano et al., "Conformalized Quantile Regression").

The heads learn the 5% and 95% quantiles of the training errors, by the pinball loss. Each validation error is then
divided by the width on its side, and a quantile of those ratios scales the band to each coverage. A forecast from
filled readings errs more, so some sensors are silenced on purpose, and their rows are calibrated apart.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lipcore.certification.certifier import certifier_for
from lipcore.forecasting.quantiles import QuantileHeads
from lipcore.graph.arrays import Array, Bools, Ints
from lipcore.graph.graph import TEST, TRAIN, VALIDATION
from lipcore.inference.forecast import band_inputs, band_widths
from lipcore.models.examples import batches, evenly
from lipcore.models.model import ErrorBand, Model
from lipcore.numerics.adam import Adam, Group
from lipcore.numerics.rounding import Floats
from lipcore.training.conformal import conformal_factors
from lipcore.training.setup.plan import TrainingPlan

_TAIL = 0.05
_HIDDEN = (32, 32)
_STEPS = 1200
_BATCH = 512
_RATE = 0.01

_MAX_ROWS = 2**17
"""Windows times nodes, in each sample."""

_SILENCED_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class _Sample:
    features: Array
    """[windows, N, features]"""
    errors: Floats
    """[windows, N, T]: the truth less the forecast, in raw units. NaN where there is no label."""
    filled: Bools
    """[windows, N]"""


def with_quantile_heads(
    band: ErrorBand, model: Model, plan: TrainingPlan, answers: Floats, device: torch.device
) -> ErrorBand:
    """`band` has one width for each node and step, and `answers` has the forecasts for all examples."""
    means = model.input_units.offset[..., model.target_feature]
    deviation = np.hypot(plan.inputs.deviation[model.target_feature], means.std(dtype=np.float64))
    standardisation = np.array([means.mean(dtype=np.float64), min(deviation, 1e38)], np.float32)
    sampler = _Sampler(replace(model, error_band=band), plan, answers, standardisation, device)

    training = [sampler.as_sent(sampler.rows(TRAIN), TRAIN), sampler.silenced(sampler.rows(TRAIN)[::3], TRAIN)]
    heads = _fit_heads(training, band.scale, standardisation, plan.options.seed)

    def ratios(sample: _Sample, *, filled: bool) -> Floats:
        below, above = np.moveaxis(heads.widths(sample.features), -2, 0) * band.scale
        ratio = np.maximum(sample.errors / above, -sample.errors / below)
        return np.where((sample.filled == filled)[..., None], ratio, np.nan)

    rows = sampler.rows(VALIDATION)
    factors = conformal_factors(plan, ratios(sampler.as_sent(rows, VALIDATION), filled=False))
    if not factors:
        return band
    measured = conformal_factors(plan, ratios(sampler.silenced(rows, VALIDATION), filled=True))
    filled_factors = {level: np.maximum(row, measured.get(level, row)).tolist() for level, row in factors.items()}
    band = replace(band, heads=heads, factors=factors, filled_factors=filled_factors)
    return replace(band, test_coverage=_test_coverage(band, sampler.each_batch(TEST)))


class _Sampler:
    def __init__(
        self, model: Model, plan: TrainingPlan, answers: Floats, standardisation: Array, device: torch.device
    ) -> None:
        self._model = model
        self._plan = plan
        self._answers = answers
        self._standardisation = standardisation.tolist()
        self._device = device
        self._random = np.random.default_rng(plan.options.seed)

    def rows(self, part: int) -> Ints:
        return evenly(self._plan.examples.holding(part), max(_MAX_ROWS // self._plan.graph.nodes, 128))

    def each_batch(self, part: int) -> Iterator[_Sample]:
        for rows in self._batches(self._plan.examples.holding(part)):
            yield self.as_sent(rows, part)

    def as_sent(self, rows: Ints, part: int) -> _Sample:
        return _joined([self._sample(some, part, silence=False) for some in self._batches(rows)])

    def silenced(self, rows: Ints, part: int) -> _Sample:
        """Half of the silenced sensors are dead for the whole window, and the others for its last few steps."""
        return _joined([self._sample(some, part, silence=True) for some in self._batches(rows)])

    def _batches(self, rows: Ints) -> list[Ints]:
        return batches(rows, self._plan.graph.nodes * self._model.network.widest)

    def _sample(self, rows: Ints, part: int, *, silence: bool) -> _Sample:
        model = self._model
        plan = self._plan
        layout = model.layout
        sent = plan.examples.inputs(rows)
        if silence:
            shape = (*sent.shape[:2], 1)
            lengths = self._random.integers(1, 2 * layout.window, shape) * (
                self._random.random(shape) < _SILENCED_SHARE
            )
            ages = layout.window - np.arange(layout.window_columns) // layout.features
            sent[..., : layout.window_columns][ages <= lengths] = np.nan
        x, _ = model.impute(sent)
        forecast = self._answers[rows]
        if silence:
            forecast = model.output_units.restore(certifier_for(model, plan.graph).values(x, self._device))
        inputs = band_inputs(model, x, np.isnan(sent), forecast, np.arange(plan.graph.nodes))
        errors = np.where((plan.examples.split[rows] == part)[..., None], plan.labels.values[rows] - forecast, np.nan)
        return _Sample(inputs.features(*self._standardisation), errors, inputs.missing[..., -1])


def _joined(samples: list[_Sample]) -> _Sample:
    return _Sample(*(np.concatenate(arrays) for arrays in zip(*(vars(one).values() for one in samples), strict=True)))


@torch.enable_grad()
def _fit_heads(samples: list[_Sample], scale: Array, standardisation: Array, seed: int) -> QuantileHeads:
    """On the CPU. The last layer starts at 0, which is a band of `scale` on each side."""
    sample = _joined(samples)
    labelled = ~np.isnan(sample.errors).all(axis=-1)
    features = torch.from_numpy(sample.features[labelled])
    errors = torch.from_numpy((sample.errors / scale)[labelled].clip(-1e6, 1e6).astype(np.float32))
    distances = torch.cat([-errors, errors], dim=1)
    known = ~distances.isnan()
    distances = distances.nan_to_num()
    generator = torch.Generator().manual_seed(seed)
    sizes = list(pairwise([features.shape[1], *_HIDDEN, distances.shape[1]]))
    weights = [torch.randn(size, generator=generator) / size[0] ** 0.5 for size in sizes]
    weights[-1].zero_()
    biases = [torch.zeros(outputs) for _, outputs in sizes]
    group = Group([tensor.requires_grad_() for tensor in (*weights, *biases)])
    optimiser = Adam([group], betas=(0.9, 0.99))

    def widths(signal: Tensor) -> Tensor:
        for position, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            signal = torch.addmm(bias, signal.relu() if position else signal, weight)
        return signal.clamp(-8, 8).exp()

    # A small sample is not passed over many times, so that the heads do not learn it by heart.
    steps = min(_STEPS, 4 * len(features) // _BATCH + 10)
    for step in range(steps):
        group.rate = _RATE * (1 - step / steps)
        rows = torch.randint(len(features), (_BATCH,), generator=generator)
        excess = distances[rows] - widths(features[rows])
        loss = (torch.maximum((1 - _TAIL) * excess, -_TAIL * excess) * known[rows]).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return QuantileHeads(
        standardisation=standardisation,
        weights=tuple(weight.detach().numpy() for weight in weights),
        biases=tuple(bias.detach().numpy() for bias in biases),
    )


def _test_coverage(band: ErrorBand, samples: Iterator[_Sample]) -> dict[float, float | None]:
    held = dict.fromkeys(band.factors, 0)
    labels = 0
    for sample in samples:
        labels += int(np.count_nonzero(~np.isnan(sample.errors)))
        for coverage in held:
            widths = band_widths(band, coverage, sample.features, sample.filled, np.arange(sample.filled.shape[-1]))
            held[coverage] += int(
                np.count_nonzero((-widths[..., 0, :] <= sample.errors) & (sample.errors <= widths[..., 1, :]))
            )
    return {coverage: count / labels if labels else None for coverage, count in held.items()}
