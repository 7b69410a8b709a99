"""Finding plugins, each under a guard of its own."""
