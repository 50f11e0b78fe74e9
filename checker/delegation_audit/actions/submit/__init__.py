"""`submit`: naming, in the tree, the tasks that a branch delivers."""
