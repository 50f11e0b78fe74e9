"""This machine: the disk, the writer's lock, ssh-keygen and the secret detector."""
