"""The LIPSERVE_* settings of the API and the worker.

settings.py   `Settings`, and how they are read and passed to child processes
limits.py     the settings that limit the size and the cost of a request
redis_url.py  validates LIPSERVE_REDIS_URL, and translates it for Celery
"""
