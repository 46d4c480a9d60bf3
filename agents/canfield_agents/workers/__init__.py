"""Where jobs run: in this process, on local cores, or on a Ray cluster."""
