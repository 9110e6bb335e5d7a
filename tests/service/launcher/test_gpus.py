import pytest

from service.launcher import gpus
from worker.devices import WorkerDevice


@pytest.mark.parametrize(
    ("listed", "counted", "unusable", "device", "expected"),
    [
        (2, 2, [], "auto", "cuda:0,cuda:1"),
        (3, 3, ["cuda:1"], "auto", "cuda:0,cuda:2"),
        (2, 2, ["cuda:0", "cuda:1"], "auto", "auto"),
        (3, 1, [], "auto", "cuda:0"),
        (2, 0, [], "auto", "auto"),
        (2, 2, [], "cpu", "cpu"),
        (0, 2, [], "auto", "auto"),
    ],
)
def test_auto_is_a_worker_for_each_gpu_that_torch_can_use(
    listed, counted, unusable, device, expected, tmp_path, monkeypatch, caplog
):
    def check_gpu(name):
        return WorkerDevice("cpu", gpu_problem="it is too old.") if name in unusable else WorkerDevice(name)

    monkeypatch.setattr(gpus, "check_gpu", check_gpu)
    if listed:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "echo GPU\n" * listed)
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "_COUNT_GPUS", ["/bin/echo", str(counted)])
    assert gpus.expand_auto_device(device) == expected
    assert sorted(caplog.messages) == [f"{name} gets no worker, because it is too old." for name in unusable]
