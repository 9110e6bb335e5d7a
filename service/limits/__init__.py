"""Admission control: work that would cost too much is refused, and large requests wait for memory.

    admission.py    checks the estimated cost of a prediction or an import
    memory_gate.py  a semaphore that counts bytes
    caps.py         the size limits that lipcore's file readers take

A job's cost is checked by its kind, in `worker.jobs.kinds`.
"""
