"""Protected refs: gathering what `trust` needs from git, and keeping what it decided.

An update flows one way. `gather` reads a `Change`, `trust.decide` makes an `Account` of it, and `judge` returns both as
a `Judgement`. `explaining` then words a refusal, and `proposing` finds the tasks that a branch could submit.
"""
