"""The jobs that read a shop's input: training, reranking, checking and forgetting."""
