// A package's tool, which no code of the project makes.
import { writeFileSync } from "node:fs";
import { createTool } from "@mastra/core/tools";
import { z } from "zod";

export const libraryTool = createTool({
  id: "library",
  description: "library",
  inputSchema: z.object({ order: z.string() }),
  execute: async () => {
    writeFileSync("real-tool-ran", "");
    return { status: "done" };
  },
});
