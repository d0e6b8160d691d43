// Written by `studio js-tools`.

/** Under the eval studio, replaces each tool's body by the fixture's mock. Anywhere else, returns `tools` itself. */
export function mocked<Tools extends object>(tools: Tools): Tools
