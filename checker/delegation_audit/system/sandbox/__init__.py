"""Running a command where it can reach nothing of the witness: bubblewrap, a supervisor, and logs."""
