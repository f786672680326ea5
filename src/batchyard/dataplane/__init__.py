"""Operations on a Batch account, shared by the dynamic providers and the command line."""
