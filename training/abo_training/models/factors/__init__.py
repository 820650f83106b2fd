"""Factor models, after Google's Sigmund. `docs/factors.md` has the method."""
