"""`lipserve up`, which starts and stops Redis, the workers and the API together.

- `stack.py` starts them in order, and restarts any that exits.
- `children.py` wraps one child process.
- `local_redis.py` finds and configures a private Redis server.
- `gpus.py` lists the GPUs that each get a worker.
"""
