"""The `vercel-eval` command. `main` lists the subcommands, and imports each module on demand."""
