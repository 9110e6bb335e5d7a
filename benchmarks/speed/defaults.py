"""A running service with its default settings, beside PyG with a thread for every core.

The last two rows each change one setting.
"""

import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle

import torch

from benchmarks.speed.epoch import BOUND, plain_epochs
from benchmarks.speed.peers import peers
from benchmarks.speed.predict import ask, forward, request_for
from benchmarks.speed.rows import Row, Setting, faster, in_turns, slower
from benchmarks.speed.served import train, upload
from benchmarks.speed.wire import Connection
from benchmarks.stack import Stack, temporary_stack
from lipcore import Options, read_graph
from lipcore.networks.base import CPU
from lipcore.training.setup.plan import plan_training


@contextmanager
def _all_cores() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _search_row(stack: Stack, setting: Setting, workers: str, fixed_seconds: float) -> Row:
    dataset = upload(stack, content=setting.file().read_bytes())
    result = train(stack, dataset=dataset, **({"epochs": 0, "hidden": [2]} if setting.small else {}))
    work = f'Training with no options, so an `"auto"` bound, on {workers}'
    return slower(work, result["seconds"], fixed_seconds, peer_is="the job with a fixed bound", times=5)


def rows(setting: Setting) -> Iterator[Row]:
    graph = read_graph(setting.file())
    rounds, repeats, epochs = (1, 1, 2) if setting.small else (9, 3, None)
    plan = plan_training(graph, Options(input_scale="standard"))
    others = dict(peers(graph, "gcn", [graph.features, 16, 16, plan.labels.outputs], CPU))
    requests = cycle([request_for(graph.x + shift) for shift in (0.01, 0.02, 0.03)])
    with temporary_stack() as stack, _all_cores():
        dataset = upload(stack, content=setting.file().read_bytes())
        options = {"name": "speed-predict", "lipschitz_bound": BOUND, "input_scale": "standard", "epochs": epochs}
        result = train(stack, dataset=dataset, promote=True, **options)
        times = in_turns({form: plain_epochs(plan, peer, CPU, 2 * repeats) for form, peer in others.items()}, repeats)
        best = min(times, key=times.__getitem__)
        epoch_row = partial(faster, peer=times[best], peer_is=f"PyG with {best}", times=7)
        yield epoch_row("A constrained epoch of a job", result["seconds"] / result["epochs"])

        assert stack.http.base_url.port is not None
        with closing(Connection(stack.http.base_url.port)) as connection:
            x = torch.from_numpy(graph.x).float()
            contenders = {form: partial(forward, peer, x, repeats) for form, peer in others.items()}
            times = in_turns(contenders | {"ours": partial(ask, connection, requests, graph.nodes, repeats)}, rounds)
            ours = times.pop("ours")
            work = "`/predict` with new features and every radius"
            yield slower(work, ours, min(times.values()), peer_is="a bare PyG forward pass", times=4)

        # Its other hops need another table of neighbourhoods.
        newer = train(stack, dataset=dataset, **options | {"architecture": "sage", "epochs": 2})
        stack.http.post(f"/models/{newer['model']}/promote").raise_for_status()
        with closing(Connection(stack.http.base_url.port)) as connection:
            taken = []
            for _ in range(2):
                began = time.perf_counter()
                ask(connection, requests, graph.nodes, 1)
                taken.append(time.perf_counter() - began)
        yield slower("The first prediction after a promotion", taken[0], taken[1], peer_is="the second", times=1.5)
        yield _search_row(stack, setting, "one worker", result["seconds"])
    if setting.small:
        return
    with temporary_stack({"LIPSERVE_WORKERS": "2"}) as stack:
        yield _search_row(stack, setting, "two workers", result["seconds"])
    with temporary_stack({"LIPSERVE_THREADS": str(len(os.sched_getaffinity(0)))}) as stack:
        result = train(stack, dataset=upload(stack, content=setting.file().read_bytes()), **options)
        yield epoch_row("A constrained epoch with a thread for each core", result["seconds"] / result["epochs"])
