"""The largest inputs that halx accepts. Each is well above what an instrument or a study produces."""

MAX_CHANNELS = 2_000
MAX_TEXT_BYTES = 16 * 2**20
MAX_EVENTS = 200_000_000
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_TABLE_BYTES = 16 * 2**20
MAX_SAMPLES = 20_000
MAX_POPULATIONS = 2_000
