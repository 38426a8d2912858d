"""Language models: from a name or a file to text, and a server for them."""
