"""What every other package needs: errors, storage, processes, image decoding, archives and tables."""
