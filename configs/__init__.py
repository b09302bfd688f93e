"""The shipped configs: plain data, one experiment a file."""
