"""Lets tools that expect this file build the project; the metadata is in pyproject.toml."""

from setuptools import setup

setup()
