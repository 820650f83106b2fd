"""The console: pages rendered here, with no script. `docs/console.md` describes it."""
