"""The client's commands. Importing them loads only typer, so that `--help` is quick.

- `jobs.py` (with `train` and `attack`), `predict.py`, `certificates.py`, `models.py` and `datasets.py` are commands.
- `flags.py` makes flags from the typed options, and `listing.py` makes the commands that list a collection.
- `remote.py` connects to the service, and turns its errors into messages and exit codes.
- `output.py` writes tables, CSV and JSON, and `summaries.py` describes results in prose.

The commands that run servers are in `service/commands/`.
"""
