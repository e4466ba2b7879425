"""The twelve models that the two papers compare with, one file each."""
