"""What runs inside a worker: parsing, estimation and serialising."""
