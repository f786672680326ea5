"""Complete stack configs, one a folder. `batchyard new --example NAME` copies one."""
