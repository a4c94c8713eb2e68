"""Networks that turn a batch into features. `catalog` lists them without loading torch."""
