"""Development tools: throw-away servers, the static checks, the demo and the benchmark."""
