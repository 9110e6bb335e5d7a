"""Jobs and storage: the Redis job store, the file store, and the Celery worker that runs jobs."""
