"""Is this record legitimate? Pure: files are read only through `records.files.Files`.

`records` has the formats, `model` the data that the rest shares, `rules` each rule, and `engine` the replay.
"""
