"""The life of a job: its state in Redis, its delivery, its lease and the process that runs it."""
