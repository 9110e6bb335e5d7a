"""A feed's polls as a data set, on the graph of its model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lipcore.errors import InputError, show
from lipcore.feeds.feed_model import FeedModel
from lipcore.feeds.polls import Axes, Poll
from lipcore.graph.document import from_document
from lipcore.graph.graph import Graph


def history_of(model: FeedModel, axes: Axes, polls: Sequence[Poll]) -> Graph:
    """A forecast's data set also has the sensors that its model does not know, with no edges."""
    graph = model.graph
    known = model.vocabulary.sensors
    columns = [axes.columns.index(column) for column in model.columns]
    polls = [poll for poll in polls if model.is_origin(poll.values[:, columns])]
    if len(polls) < 2:
        raise InputError(f"The feed holds {len(polls)} poll(s), but a data set over time needs at least 2. Send more.")
    values = np.stack([poll.values[:, columns] for poll in polls])
    is_heard = dict(zip(axes.sensors, np.asarray(np.isfinite(values).any(axis=(0, 2))), strict=True))
    unknown = sorted(sensor for sensor in set(axes.sensors) - set(known) if is_heard[sensor])
    added = unknown if model.is_forecast and graph.node_ids else []
    values = values[:, [axes.row_of[sensor] for sensor in (*known, *added)]]
    assumed = model.assumed(values[:, : len(known)])
    x = values[..., : graph.features]
    x[:, : len(known)][:, assumed] = model.habits.constants[assumed]

    warnings = model.assumption_note(assumed)
    if others := [column for column in axes.columns if column not in model.columns]:
        warnings.append(f"The column(s) {show(others)} were for an earlier model, and are left out.")
    if added:
        warnings.append(f"The new sensor(s) {show(added)} have no edges. To give them some, upload the files instead.")
    elif unknown:
        warnings.append(f"The sensor(s) {show(unknown)} are not in the model's graph, and are left out.")
    if unheard := [sensor for sensor, row in zip(known, assumed, strict=True) if not (is_heard[sensor] or row.all())]:
        warnings.append(f"No poll has a reading of the sensor(s) {show(unheard)}.")
    document = {
        "x": np.nan_to_num(x, posinf=0),
        "missing": ~np.isfinite(x),
        "node_ids": graph.node_ids and [*known, *added],
        "feature_names": graph.feature_names,
        "timestamps": [poll.moment.isoformat() for poll in polls],
    }
    if not model.is_forecast:
        truth = values[..., graph.features :]
        if np.isfinite(truth).any():
            document |= {"y": np.where(np.isfinite(truth), truth, np.nan), "target_names": model.model.output_names}
        else:
            warnings.append(f"No poll has {show(list(model.vocabulary.targets))}, so the data set has no labels.")
    edges = replace(graph.edges, nodes=len(known) + len(added))
    history = from_document(document, edges=edges, warnings=tuple(warnings))
    pos = None if graph.pos is None else np.vstack([graph.pos, np.full((len(added), 2), np.nan)])
    return replace(history, pos=pos, case=graph.case, file_options=model.model.file_options)
