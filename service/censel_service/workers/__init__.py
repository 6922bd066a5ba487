"""Worker processes, and the sharing of long work among them or across a cluster."""
