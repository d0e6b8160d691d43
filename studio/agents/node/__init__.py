"""The Node processes that run a project's TypeScript and JavaScript. `inside/node/` is their code."""
