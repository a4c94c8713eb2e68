"""Infrastructure for every other package: errors, storage, processes, image decoding, archives and tables."""
