"""Files and pulled days go into the store."""
