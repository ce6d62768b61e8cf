"""What the user describes: a `Config`, and its phases."""

from fastq.config.config import Config
from fastq.config.fields import check_value
from fastq.config.phase import REWARD_FIELDS, Phase

__all__ = ["REWARD_FIELDS", "Config", "Phase", "check_value"]
