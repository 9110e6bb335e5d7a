"""The HTTP API and the local launcher. Nothing in this package is a public Python interface."""
