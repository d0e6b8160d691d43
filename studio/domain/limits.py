"""Bounds on outside input, each well above real use. docs/format.md lists them."""

FILE_BYTES = 16 * 2**20
REPLY_BYTES = 16 * 2**20
NESTING = 100
EXPANDED_VALUES = 1_000_000
EXPANDED_CHARACTERS = 64 * 2**20
REGEX_SECONDS = 1.0
LOG_CHARACTERS = 200_000
SIDE_REQUESTS = 50
TRIALS = 1_000
