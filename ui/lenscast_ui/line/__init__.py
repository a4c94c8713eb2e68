"""The live view of an inspection station, capturing images, and deploying a model."""
