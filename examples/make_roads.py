"""Writes roads.json: made-up readings of 120 sensors on a grid of roads, around three traffic jams."""

import json
from pathlib import Path

import numpy as np

ROWS = 10
COLUMNS = 12

random = np.random.default_rng(7)
places = np.array([(row, column) for row in range(ROWS) for column in range(COLUMNS)])
jams = np.array([(2, 2), (7, 8), (1, 10)])
load = np.exp(-((places[:, None] - jams) ** 2).sum(axis=2) / 9).max(axis=1)
speed = 65 - 50 * load + random.normal(0, 5, len(load))
occupancy = (8 + 45 * load + random.normal(0, 5, len(load))).clip(0)
ids = [f"s{number}" for number in range(len(places))]
neighbours = np.argwhere(np.triu(np.abs(places[:, None] - places).sum(axis=2) == 1))

document = {
    "node_ids": ids,
    "feature_names": ["speed_mph", "occupancy_percent"],
    "x": np.stack([speed, occupancy], axis=1).round(1).tolist(),
    "y": np.where(load > 0.45, "jam", "free").tolist(),
    "edges": [[ids[one], ids[other]] for one, other in neighbours],
}
lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in document.items())
Path(__file__).with_name("roads.json").write_text("{\n" + lines + "\n}\n")
