"""Turns a model's raw outputs into answers. This package is part of Lenscast, under the MIT licence.

Every bundle holds a copy of it, so it imports only NumPy, OpenCV, the standard library and itself, and it runs on
Python 3.10.
"""
