"""Makes the packages that users install. See __main__.py."""
