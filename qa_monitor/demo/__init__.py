"""A made-up site to try the product on."""
