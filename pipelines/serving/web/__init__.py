"""What lies around the endpoints: HTTP, access, the description and the worker processes."""
