"""Times TwinCommit beside PostgreSQL's built-in logical replication. Run it with `./dev bench`."""
