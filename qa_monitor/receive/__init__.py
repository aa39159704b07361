"""How images get into the spool."""
