"""Finished plans: those whose tasks have all landed, and the keys and waivers that they are audited under."""
