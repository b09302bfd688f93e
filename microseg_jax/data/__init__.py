"""Reading images and masks, pairing and splitting them, and feeding them to a network."""
