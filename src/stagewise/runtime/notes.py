"""The channel for remarks to the user that are not errors."""

import logging

note = logging.getLogger("stagewise").warning
