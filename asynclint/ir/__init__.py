"""Instructions, blocks, types, values and effects, whatever language they were read from."""
