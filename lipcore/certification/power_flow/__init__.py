"""Runs a `power_flow` model on one topology, and bounds its outputs. The grid itself is bounded in `lipcore.powerflow`.

topology_model.py  the model f_t on the topology t, and its Lipschitz bound
intervals.py       its intervals under a tolerance, and the buses whose errors matter most
certifier.py       its certificate
"""
