"""Starting, supervising and terminating the processes of a run."""
