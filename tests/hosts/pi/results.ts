// Reads what the model is told about jobs.
import assert from "node:assert/strict";
import type { Box } from "../support/box.ts";

export type Envelope = { attributes: Record<string, string>; body: string };

export const count = (text: string, part: string): number => text.split(part).length - 1;

export function envelopesIn(text: string): Envelope[] {
  return [...text.matchAll(/<pi_context ([^>]*)>\n(.*?)\n?<\/pi_context>/gs)].map(([, attributes, body]) => ({
    attributes: Object.fromEntries(
      [...attributes.matchAll(/(\w+)="([^"]*)"/g)].map(([, name, value]) => [name, value]),
    ),
    body: body.trimEnd(),
  }));
}

export function resultsIn(text: string): Envelope[] {
  return envelopesIn(text).filter(({ attributes }) => attributes.kind === "background_bash_result");
}

export function jobIn(text: string): string {
  const id = /\b(bg\d{3,}|tsk_\w{12})\b/.exec(text)?.[0];
  assert.ok(id, `no job is named in: ${text}`);
  return id;
}

/** Waits for a job from outside Pi, so that the model has not read its result, and returns its record. */
export async function finished(box: Box, id: string): Promise<any> {
  const { stdout, stderr } = await box.run(["tend", "wait", id, "--json"]);
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}
