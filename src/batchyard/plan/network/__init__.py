"""What a stack needs of its network: traffic that a firewall must let out, and subnets that cannot change."""
