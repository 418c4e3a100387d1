"""Operations, types, attributes and source locations."""
