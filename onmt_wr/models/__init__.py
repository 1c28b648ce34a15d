"""Forward passes over OpenNMT-py's parameters, on tokens that are packed without padding."""
