"""The `lipserve` command. It loads neither torch nor the servers until a command needs them."""
