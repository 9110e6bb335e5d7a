"""Jobs and storage: the Redis job store, the data folder, and the Celery worker that runs jobs.

app.py      the Celery worker's entry point
jobs/       a job's state, its delivery, its lease, and one file for each kind of job
storage/    data sets, models, names, checkpoints and backups
config/     the LIPSERVE_* settings, which the API shares
costs.py    checks of estimated costs against the limits
devices.py  chooses the CPU or a GPU; device_check.py tries the GPU in a subprocess
errors.py   the exceptions
logs.py     JSON logs
loading.py  imports without garbage collection, for a quicker start
probe.py    a container's health check
"""
