"""Predictions in the API process, for both the REST and the KServe routes."""
