// Checked by tsc and never run.

import { anthropic } from "@ai-sdk/anthropic";
import { tool } from "ai";
import { Session } from "midrun";
import { fromLanguageModel, fromTools, toUIMessageStreamResponse } from "midrun/ai-sdk";
import { z } from "zod";

const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => city });
const session = new Session({ model: fromLanguageModel(anthropic("id"), { seed: 1 }), tools: fromTools({ weather }) });
export const response: Response = toUIMessageStreamResponse(session, { resume: true, headers: { a: "b" } });
// @ts-expect-error: a misspelled setting
fromLanguageModel(anthropic("id"), { temprature: 1 });
