"""The client's commands. Importing them loads only typer, so that `--help` is quick.

- `jobs.py` (with `train` and `attack`), `predict.py`, `evaluate.py`, `certificates.py`, `models.py`, `datasets.py` and
  `feeds.py` are commands.
- `contingencies.py` is one too. It shares the flags in `limits.py`, and the tables in `grids.py`, with `predict.py`.
- `flags.py` makes flags from the typed options, and `listing.py` makes the commands that list a collection.
- `remote.py` connects to the service, and turns its errors into messages and exit codes.
- `output.py` writes tables, CSV and JSON, `scores.py` lays out an evaluation, and `summaries.py` describes results.

The commands that run servers are in `service/commands/`.
"""
