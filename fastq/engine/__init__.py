"""Protocols, recording and evaluation as kernels, and the devices that run them. It deals in arrays alone."""
