"""The release format: writing, deriving, opening and publishing."""
