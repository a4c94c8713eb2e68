"""Entry points: the command line, the application and its main window."""
