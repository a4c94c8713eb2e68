"""The label editor: one picture at full size, with its tools."""
