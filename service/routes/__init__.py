"""One module for each resource of the API.

datasets.py      /datasets; views.py has the drawing and the readings that the console shows
train.py         POST /train
attack.py        POST /attack, and its perturbations
contingencies.py POST /contingencies
evaluate.py      POST /evaluate, and its series
jobs.py          /jobs, with server-sent events
models.py        /models; imports.py has POST /models
predict.py       POST /predict
kserve.py        /v2
certificates.py  /certificate and /signing-keys
identity.py      /whoami
health.py        /healthz, /readyz and /metrics
console.py       the web console's static files
"""
