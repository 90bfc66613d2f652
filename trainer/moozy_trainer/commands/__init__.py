"""These are the subcommands of moozy-train. They import late, so that --help answers at once."""
