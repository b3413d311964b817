"""Files, tables and values as people save them, whatever their source."""
