"""From the user's words to a list of runs, each with its resolved settings and its identity."""
