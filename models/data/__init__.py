"""What models learn from: sessions and a catalogue, as flat arrays."""
