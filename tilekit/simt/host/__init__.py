"""What a thread program calls on the host: devices, streams and device arrays."""
