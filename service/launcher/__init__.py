"""`lipserve up`, which starts and stops Redis, the workers and the API together."""
