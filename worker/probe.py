"""`python -m worker.probe` exits 0 if a worker on this host has just told Redis that it is alive."""

import socket
import sys

from worker.config.settings import read_settings
from worker.jobs.store import JobStore
from worker.storage.folder import DataFolder

if __name__ == "__main__":
    settings = read_settings()
    workers = JobStore(settings, DataFolder(settings.data_dir)).live_workers()
    here = any(name.endswith(f"@{socket.gethostname()}") for name in workers)
    sys.exit(0 if here else "No worker on this host answers.")
