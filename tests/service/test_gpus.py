import pytest

from service import gpus


@pytest.mark.parametrize(
    ("listed", "usable", "device", "expected"),
    [
        (2, 2, "auto", "cuda:0,cuda:1"),
        (3, 1, "auto", "cuda:0"),
        (2, 0, "auto", "auto"),
        (2, 2, "cpu", "cpu"),
        (0, 2, "auto", "auto"),
    ],
)
def test_auto_is_a_worker_for_each_gpu_that_torch_sees(listed, usable, device, expected, tmp_path, monkeypatch):
    if listed:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\n" + "echo GPU\n" * listed)
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "_COUNT", ["/bin/echo", str(usable)])
    assert gpus.each_gpu(device) == expected
