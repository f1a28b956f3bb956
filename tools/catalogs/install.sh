# Sourced by ./dev: installs the Iceberg catalogs that the tests start.

need_catalogs() { need_conda_environment java "$JAVA"; }
