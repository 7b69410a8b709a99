"""One module for each thing that a user can ask for. `vpbench` exports them, and the command line wraps them."""
