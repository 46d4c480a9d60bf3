"""Long work: the pool that runs it, and the store that keeps what is finished."""
