"""Who gets in: addresses, logins and tokens."""
