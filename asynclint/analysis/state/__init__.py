"""What a workgroup has in flight, and its barriers."""
