"""The breadth work: many targets and tasks, cascades, restores and commands, at two sizes."""
