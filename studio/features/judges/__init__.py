"""Labels, and how far each judge agrees with them."""
