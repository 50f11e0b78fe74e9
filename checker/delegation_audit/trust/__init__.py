"""May this change land? Pure: it is given plain data whose signatures have been checked, and the time.

`grant` says what a plan's approvals open, `require` what each path rests on and which checks must pass, and `decide`
adds the witness's statements. `refusal` words the result.
"""
