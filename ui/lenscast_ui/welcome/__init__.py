"""The welcome page, and the importing of data into a project."""
