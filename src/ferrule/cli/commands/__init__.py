"""One module per subcommand, with `configure(parser)` and `run(args, project)`."""
