"""The data folder: data sets, models, their names, attack results, checkpoints and backups."""
