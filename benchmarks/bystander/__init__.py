"""How long one user waits, and how much memory the gateway takes, while another user does something heavy."""
