"""The widgets and layouts that pages are built from."""
