"""Training runs on disk: their records, events, queue, comparison and report. This package does not import torch."""
