import json
import os
import signal
import sys
from contextlib import closing

import psutil
import pytest

from benchmarks.processes import filter_living, map_living, resident_bytes
from benchmarks.stack import wait_for
from tests.servers import is_gone, running
from worker.jobs.fork_server import ForkServer

OBEDIENT = """
import os, signal, time
from pathlib import Path

seen = []

def main(line):
    seen.append(line)
    return eval(line)

def linger():
    signal.signal(signal.SIGTERM, lambda *_: os._exit(75))
    Path(__file__).with_name("pid").write_text(str(os.getpid()))
    time.sleep(600)
"""

WATCHED_RUNNER = """
import json, os, random
from pathlib import Path
import numpy, psutil, torch

asked = []
for name in ("is_available", "device_count", "_lazy_init"):
    setattr(torch.cuda, name, lambda name=name: asked.append(name))
from worker.jobs import runner
from worker.jobs.runner import main

def report(*_):
    draws = [random.random(), numpy.random.random(), torch.rand(1, dtype=torch.float64).item()]
    with Path(__file__).with_name("reports").open("a") as file:
        print(json.dumps({"asked": asked, "threads": threads, "draws": draws}), file=file)

runner.run_job, threads = report, psutil.Process().num_threads()
"""


@pytest.fixture
def environment(tmp_path):
    (tmp_path / "obedient.py").write_text(OBEDIENT)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}


@pytest.fixture
def server(environment):
    with closing(ForkServer("obedient", environment)) as server:
        yield server


def exit_code(server, line):
    with server.fork(line) as child:
        assert child.wait(60)
    return child.exit_code


def lingering(folder):
    return psutil.Process(int(wait_for(lambda: (folder / "pid").exists() and (folder / "pid").read_text())))


def test_one_server_reports_how_each_child_ended_and_keeps_nothing_of_it(server, capfd):
    process, _ = server.start()
    lines = ["7", "os.kill(os.getpid(), 9)", "1 / 0", "len(seen) + 40"]
    assert [exit_code(server, line) for line in lines] == [7, -signal.SIGKILL, 1, 41]
    assert process.poll() is None and "ZeroDivisionError" in capfd.readouterr().err


def test_the_end_of_the_block_kills_the_child_alone(server, tmp_path):
    with server.fork("linger()") as child:
        process = lingering(tmp_path)
        parent = process.parent()
        assert not child.wait(0.01) and child.resident_bytes() > 0
    assert is_gone(process) and child.exit_code == -signal.SIGKILL and not is_gone(parent)


def test_a_child_that_ends_unnoticed_can_still_be_measured_and_signalled(server, tmp_path):
    with server.fork("linger()") as child:
        process = lingering(tmp_path)
        wait_for(lambda: not child.wait(0.01) and child.resident_bytes())
        process.kill()
        wait_for(lambda: not process.is_running())
        child.send_signal(signal.SIGTERM)
        assert child.resident_bytes() == 0
    assert child.exit_code == -signal.SIGKILL


def test_a_listed_process_that_has_ended_is_left_out():
    with running(["sleep", "600"]) as sleeper:
        listed = [psutil.Process(sleeper.pid), psutil.Process()]
    with pytest.raises(psutil.NoSuchProcess):
        listed[0].net_connections("tcp")
    assert list(map_living(lambda process: process.net_connections("tcp"), listed)) == listed[1:]
    assert filter_living(psutil.Process.cmdline, listed) == listed[1:]
    assert resident_bytes(listed[:1]) == 0 < resident_bytes(listed)


def test_a_killed_server_takes_its_child_along_and_is_replaced(server, tmp_path):
    with server.fork("linger()") as child:
        process = lingering(tmp_path)
        process.parent().kill()
        assert child.wait(60) and child.exit_code == -signal.SIGKILL
    wait_for(lambda: is_gone(process))
    assert exit_code(server, "7") == 7


def test_a_line_that_was_given_up_while_the_server_loaded_is_never_run(server, tmp_path):
    (tmp_path / "obedient.py").write_text("import time; time.sleep(600)")
    with server.fork("3") as child:
        assert not child.wait(0.01) and child.resident_bytes() == 0
    (tmp_path / "obedient.py").write_text(OBEDIENT)
    assert (child.exit_code, exit_code(server, "7")) == (-signal.SIGKILL, 7)


def test_a_server_that_cannot_load_gives_its_own_exit_code(server, tmp_path):
    (tmp_path / "obedient.py").write_text("raise SystemExit(5)")
    assert exit_code(server, "7") == 5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_leaves_the_child_to_end_by_itself(server, tmp_path, number):
    with server.fork("linger()") as child:
        process = lingering(tmp_path)
        process.parent().send_signal(number)
        process.send_signal(number)
        map_living(psutil.Process.terminate, [process])  # After a SIGTERM it may already be gone.
        assert child.wait(60) and child.exit_code == 75


def test_both_end_with_their_owner(environment, tmp_path):
    script = "import os, worker.jobs.fork_server as f\n"
    script += "with f.ForkServer('obedient', os.environ).fork('linger()') as c: c.wait(60)"
    with running([sys.executable, "-c", script], env=environment) as owner:
        process = lingering(tmp_path)
        parent = process.parent()
        owner.kill()
        wait_for(lambda: is_gone(process) and is_gone(parent), seconds=30)


def test_jobs_are_forked_before_any_thread_or_cuda_and_draw_their_own_numbers(environment, settings, tmp_path):
    (tmp_path / "watched.py").write_text(WATCHED_RUNNER)
    variables = settings.environment() | {"PYTHONPATH": environment["PYTHONPATH"]}
    with closing(ForkServer("watched", variables | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"})) as server:
        assert [exit_code(server, '{"job": "j-1", "attempt": 1}') for _ in range(2)] == [0, 0]
    first, second = map(json.loads, (tmp_path / "reports").read_text().splitlines())
    assert (first["asked"], first["threads"]) == ([], 1)
    assert not set(first["draws"]) & set(second["draws"])
