"""Limits on the size of an imported data set. `docs/data.md` states the same figures."""

FILES = 20_000_000  # in one source
NESTING = 64  # folders within folders
UNPACKED_BYTES = 500 * 2**30  # of one archive, with those inside it
INNER_ARCHIVES = 3  # archives within archives
ARRAY_BYTES = 32 * 2**30  # one NumPy or IDX array
PACKING_RATIO = 1000  # of a whole archive that unpacks to more than RATIO_FROM; real pictures stay far below it
RATIO_FROM = 256 * 2**20
LABEL_FILE_BYTES = 2 * 2**30  # one JSON, XML or text file, since it is read whole
SETTINGS_BYTES = 4 * 2**20  # a YAML file or a list of class names
CLASSES = 100_000
VIDEO_FRAMES = 5000  # that are kept of one video
