"""May this change land?

Pure: it is given a `Change`, whose signatures have been checked, the policy and the time. `decide.decide` is the way
in. It asks `grant` what a plan's approvals open, `require` what each path rests on, `runs` what the witness saw, and
`commits` whether each commit stays inside all that. `refusal` words the result.
"""
