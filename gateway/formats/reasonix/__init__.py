"""The sessions of Reasonix, which has two stores: a binary log of events, and files of messages."""
