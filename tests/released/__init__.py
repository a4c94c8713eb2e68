"""The files and the interfaces that later releases have to keep working."""
