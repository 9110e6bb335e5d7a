"""The HTTP API and the local launcher. Nothing in this package is a public Python interface.

app.py         the FastAPI application; server.py runs it under uvicorn
routes/        one module for each resource
http/          bodies, schemas, API keys, errors and paging
prediction/    the one path of a prediction
kserve/        the Open Inference Protocol
submitting.py  the one path from a request to a queued job
limits/        admission control
context.py     a team's stores, and the thread pools
caching.py     the cache of models, graphs and prepared requests
signing.py     signs certificates
metrics.py     Prometheus metrics
probe.py       a container's health check
console/       the web console
commands/      the commands that run servers or work on the data folder
launcher/      `lipserve up`, which starts Redis, the workers and the API
"""
