"""From files or a generator to clips: reading, the cache, splits and the protocol."""
