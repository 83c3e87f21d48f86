import { type CallToolResult, McpServer } from '@modelcontextprotocol/server';
import { detailsOf, messageOf } from '../../host/errors.js';
import { VERSION } from '../../host/package-files.js';

export type Content = CallToolResult['content'];

export function createServer(instructions: string): McpServer {
  return new McpServer({ name: 'gilt', version: VERSION }, { instructions });
}

export function text(value: unknown): Content[number] {
  return { type: 'text', text: typeof value === 'string' ? value : JSON.stringify(value) };
}

/** A failure is a result, from which a model can learn what to do instead. */
export async function resultOf(work: () => Promise<Content>): Promise<CallToolResult> {
  try {
    return { content: await work() };
  } catch (error) {
    const { hint, output } = detailsOf(error);
    return { content: [text([messageOf(error), output, hint].filter(Boolean).join('\n'))], isError: true };
  }
}
