"""Migrations of the files that earlier releases saved."""
