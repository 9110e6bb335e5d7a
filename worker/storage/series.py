"""The predictions that evaluation jobs kept, as npz files. docs/reference/storage.md describes the format."""

from pathlib import Path
from typing import Any

import numpy as np

from lipcore.evaluation.labels import ScoredLabels
from lipcore.evaluation.series import Series
from lipcore.graph.arrays import Array
from worker.errors import check_format
from worker.jobs.lease import Lease
from worker.storage.folder import DataFolder

FORMAT_VERSION = 1

_PER_MODEL = ("predictions", "lower", "upper")


class StoredSeries:
    """They share the folder of the attacks' files, and like those are deleted with their job."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder

    def path(self, lease: Lease) -> Path:
        return self._folder.root / "attacks" / f"{lease.job}.{lease.attempt}.npz"

    def publish(self, lease: Lease, series: Series, labels: ScoredLabels) -> None:
        times = labels.graph.timestamps
        arrays: dict[str, Any] = {name: getattr(series, name) for name in ("truth", *_PER_MODEL)}
        arrays["nodes"] = np.array(labels.row_ids)
        arrays["outputs"] = np.array([labels.names[output] or f"target {output + 1}" for output in series.outputs])
        arrays["times"] = np.array(times)[series.snapshots] if times else series.snapshots
        self._folder.check_free_space(sum(array.nbytes for array in arrays.values()))
        with self._folder.draft() as draft:
            np.savez(draft / "file.npz", format_version=FORMAT_VERSION, **arrays)
            self._folder.move_in(draft / "file.npz", self.path(lease))

    def of_node(self, lease: Lease, node: str | None) -> dict[str, Any] | None:
        """As `lipclient.answers.Series` describes it, or None if that node was not scored."""
        with np.load(self.path(lease), allow_pickle=False) as file:
            check_format("The job's series", int(file["format_version"]), FORMAT_VERSION)
            nodes = file["nodes"].tolist()
            row = next((row for row, known in enumerate(nodes) if node in (None, str(known))), None)
            if row is None:
                return None
            arrays = {name: file[name][..., row, :] for name in ("truth", *_PER_MODEL)}
            outputs = [
                {"name": name, "times": times} | {field: _listed(array[..., place]) for field, array in arrays.items()}
                for place, (name, times) in enumerate(
                    zip(file["outputs"].tolist(), file["times"].T.tolist(), strict=True)
                )
            ]
        return {"node": nodes[row], "outputs": outputs}


def _listed(values: Array) -> Any:
    """With the shortest decimals that give each float32, and None for NaN."""
    return np.where(np.isfinite(values), values.astype(str).astype(float).astype(object), np.array(None)).tolist()
