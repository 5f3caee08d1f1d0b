"""Turns a heap of fixes into trips and rejects. The job and the Python API share it."""
