"""What runs on a Slurm controller. It is shipped as one zip file, so it needs only the standard library."""
