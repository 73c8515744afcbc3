"""Copying everyone's sessions, or one owner's, from one data folder or database to another."""
