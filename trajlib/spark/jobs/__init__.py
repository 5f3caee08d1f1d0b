"""The jobs: each calls the stages in order."""
