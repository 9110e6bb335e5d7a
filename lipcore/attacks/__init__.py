"""Adversarial attacks on the readings, and the certified curve that they are compared with."""
