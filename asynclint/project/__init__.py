"""From paths to results: configuration, discovery, pass logs, suppressions, baselines and the cache."""
