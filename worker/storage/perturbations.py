"""The perturbations that attack jobs found, as npz files. docs/reference/storage.md describes the format."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from lipcore import AttackResult
from worker.jobs.lease import Lease
from worker.storage.folder import DataFolder

FORMAT_VERSION = 2
"""A file with no snapshots says that it is version 1."""


class Perturbations:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._root = folder.root / "attacks"

    def path(self, lease: Lease) -> Path:
        """Each attempt has its own file, so a stale worker cannot replace the one that the result describes."""
        return self._root / f"{lease.job}.{lease.attempt}.npz"

    def publish(self, lease: Lease, result: AttackResult) -> None:
        with self._folder.draft() as draft:
            self._folder.check_free_space()
            _write(draft / "file.npz", result)
            self._folder.check_free_space()
            self._folder.move_in(draft / "file.npz", self.path(lease))


def _write(path: Path, result: AttackResult) -> None:
    """`delta` is written one budget at a time, since all of it may not fit in memory."""
    budgets = result.options.epsilons
    arrays: dict[str, Any] = {"epsilons": budgets, "nodes": result.nodes, "attacked_nodes": result.attacked_nodes}
    if result.snapshots is None:
        np.savez(path, format_version=1, **arrays)
    else:
        np.savez(path, format_version=FORMAT_VERSION, snapshots=result.snapshots, **arrays)
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("delta.npy", "w", force_zip64=True) as member,
    ):
        shape = (len(budgets), *result.delta(0).shape)
        npy.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
        for row in range(len(budgets)):
            member.write(result.delta(row).astype("<f8", copy=False).tobytes())
