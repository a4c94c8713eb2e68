"""The Train page's tab of runs."""
