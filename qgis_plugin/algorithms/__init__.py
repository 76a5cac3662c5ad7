"""The Processing algorithms: one for each command, and one that installs them."""
