"""What the fleet is doing and why. `status` and the report both show this."""
