"""CSV files and workbooks as people and spreadsheets save them, read a row at a time."""
