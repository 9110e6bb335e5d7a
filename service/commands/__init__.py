"""The `lipserve` commands that run or administer servers.

- `app.py` gathers them for the entry point through which `lipclient.cli` finds them.
- `servers.py` has `up`, `serve`, `worker`, `backup`, `check` and `rotate-signing-key`.
- `keys.py` has `keys`, and `demo.py` has `demo`.
- `common.py` has what they share: the data folder and error reporting.

`lipserve --help` imports all of these files, so each command imports the servers only when it runs.
"""
