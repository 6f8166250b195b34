"""A workspace's files and parameters: creation, profiles, paths, the stage table, code digests and migrations."""
