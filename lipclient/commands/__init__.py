"""The commands. At import they load only typer, so that `--help` is quick."""
