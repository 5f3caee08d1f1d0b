"""The learned models, installed as `trajlib_models`. They import torch, and never Spark."""
