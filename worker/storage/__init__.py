"""The data folder, which the API and all workers share.

folder.py         its layout, its lock, and atomic writes
content_store.py  content-addressed storage, the base of the next two
datasets.py       graphs
models.py         models
names.py          model names and their versions
feeds.py          feeds and their databases
perturbations.py  the results of attacks
series.py         the predictions that evaluations kept
catalog.py        models and data sets as objects
checkpoints.py    the state of running jobs
backup.py         backups, and the integrity check
"""
