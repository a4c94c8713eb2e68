"""CSV files and workbooks with a column of images, and beside it classes, texts, boxes or masks."""
