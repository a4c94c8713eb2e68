"""One module for each task: its head, its targets and its loss. `labels.task_spec` registers them."""
