"""What lies between labels and a network: the maps to learn, and how they become objects."""
