"""How the studio changes users' files: the YAML that it writes, drafts, and saving that loses nothing."""
