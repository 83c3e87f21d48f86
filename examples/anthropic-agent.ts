// A whole agent loop on Anthropic's computer toolset. Run: npx tsx anthropic-agent.ts MODEL [IMAGE]
import Anthropic from '@anthropic-ai/sdk';
import { Gilt } from 'gilt';

const [model = '', image = 'linux-docker'] = process.argv.slice(2);
const [client, gilt] = [new Anthropic(), await Gilt.open()];
await using overlay = await gilt.overlays.start(image, { ephemeral: true, network: 'none' });

async function answer(call: Anthropic.Beta.BetaToolUseBlock): Promise<Anthropic.Beta.BetaToolResultBlockParam> {
  const result = { type: 'tool_result', tool_use_id: call.id, toolset_name: 'computer' } as const;
  const step = await overlay.step(call, { width: 1024 }).catch((error: Error) => error);
  if (step instanceof Error) return { ...result, content: step.message, is_error: true };
  const own = step.results[0] ?? step;
  if ('x' in own) return { ...result, content: `X=${own.x},Y=${own.y}` };
  const source = { type: 'base64', media_type: 'image/png', data: own.image.toString('base64') } as const;
  return { ...result, content: [{ type: 'image', source }] };
}

const tools = [{ type: 'computer_toolset_20260801' } as const];
const messages: Anthropic.Beta.BetaMessageParam[] = [{ role: 'user', content: 'Make the file done.txt at home.' }];
for (let turn = 0; turn < 30; turn++) {
  const { content } = await client.beta.messages.create({ model, max_tokens: 4096, tools, messages });
  const results = [];
  for (const block of content) if (block.type === 'tool_use') results.push(await answer(block));
  if (results.length === 0) break;
  messages.push({ role: 'assistant', content }, { role: 'user', content: results });
}
const { exitCode } = await overlay.exec(['test', '-f', 'done.txt']);
console.log(`Reward: ${exitCode === 0 ? 1 : 0}`);
