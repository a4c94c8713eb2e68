"""Turns a run's records into batches. `batches` picks the samples, and `sources` has `datasets.loading` load them."""
