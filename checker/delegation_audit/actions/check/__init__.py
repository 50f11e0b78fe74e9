"""What is compared with what: the disk, the index, a push, revisions."""
