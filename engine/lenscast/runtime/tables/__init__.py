"""Turns the rows of a table into a network's inputs."""
