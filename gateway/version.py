"""The release's number. The build reads it from here, and asking the installed package for it would slow each start."""

VERSION = "0.1.0"
