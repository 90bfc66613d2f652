"""What is kept on disk: feature files, the cache and case folders."""
