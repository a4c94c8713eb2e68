"""Networks and their heads, the devices they run on, and loading a run's weights."""
