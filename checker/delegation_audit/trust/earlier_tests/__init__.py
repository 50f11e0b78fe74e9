"""Which files a check's second run has as they were, so that a change cannot pass by altering what tests it.

`choice` decides. It asks `reach` what a check runs, which reads `task_files` through `shell`, and `selection` which new
tests the check names. `manifests` puts back a part of a file.

Only the witness and the commands that a person reads use these modules: the gate reads the statement.
"""
