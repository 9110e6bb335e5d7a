"""How the defences that we compare against compute their answers. SVD-GCN is `graph.low_rank`."""
