// A whole agent loop on OpenAI's Agents SDK. Run: npx tsx openai-agent.ts MODEL [IMAGE]
import { Agent, type Computer, computerTool, run } from '@openai/agents';
import { Gilt } from 'gilt';

const [model = '', image = 'linux-docker'] = process.argv.slice(2);
const gilt = await Gilt.open();
await using overlay = await gilt.overlays.start(image, { ephemeral: true, network: 'none' });

// The SDK asks for the picture after the actions, and the last step has it already.
let picture: Buffer | undefined;
async function act(action?: object): Promise<void> {
  picture = (await overlay.step(action)).image;
}
const computer: Computer = {
  click: (x, y, button) => act({ type: 'click', x, y, button }),
  doubleClick: (x, y) => act({ type: 'double_click', x, y }),
  move: (x, y) => act({ type: 'move', x, y }),
  drag: (path) => act({ type: 'drag', path: path.map(([x, y]) => ({ x, y })) }),
  scroll: (x, y, scroll_x, scroll_y) => act({ type: 'scroll', x, y, scroll_x, scroll_y }),
  keypress: (keys) => act({ type: 'keypress', keys }),
  type: (text) => act({ type: 'type', text }),
  wait: () => act({ type: 'wait' }),
  async screenshot() {
    const shown = picture ?? (await overlay.step()).image;
    picture = undefined;
    return shown.toString('base64');
  },
};

const agent = new Agent({ name: 'Operator', model, tools: [computerTool({ computer })] });
await run(agent, 'Make the file done.txt at home.', { maxTurns: 30 });
const { exitCode } = await overlay.exec(['test', '-f', 'done.txt']);
console.log(`Reward: ${exitCode === 0 ? 1 : 0}`);
