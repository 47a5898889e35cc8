"""The six ED5 tasks as the EDBench authors publish them."""
