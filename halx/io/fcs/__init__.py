"""The FCS format: its HEADER and TEXT segments and the layout of DATA, parsed without NumPy."""
