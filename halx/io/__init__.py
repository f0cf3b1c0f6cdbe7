"""File formats: FCS and CSV events, tables, archives and AnnData."""
