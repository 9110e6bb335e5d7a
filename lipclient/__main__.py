"""`python -m lipclient` is the `lipserve` command."""

from lipclient.cli import app

app(prog_name="lipserve")
