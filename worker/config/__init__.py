"""The LIPSERVE_* settings of the API and the worker."""
