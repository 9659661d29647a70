"""`bulma-bus mcp`: the commands as tools, over stdio."""
