import type { Command } from 'commander';
import type { RunDetails } from '../../api/tasks.js';
import { GiltError } from '../../host/errors.js';
import { formatDuration } from '../../host/units.js';
import type { EpisodeEvent } from '../../tasks/episodes/log.js';
import { withPodFlags } from '../cluster.js';
import { EXIT_FAILURE } from '../exit.js';
import { onRun, type Session } from '../session.js';
import { fields, listing, localTime } from '../text.js';

const MAX_ACTION_LENGTH = 80;

export function addRunsCommands(program: Command): void {
  const runs = program
    .command('runs')
    .description('list the recorded runs and episodes (an episode is one attempt at a task)')
    .allowExcessArguments();
  onRun(runs, list);
  const command = (usage: string, description: string): Command =>
    runs.command(usage).description(description).allowExcessArguments(false);
  onRun(
    command('show <id>', "print a run's record, including the steps of an episode"),
    async ({ gilt, report }, id: string) => {
      const run = await gilt.episodes.show(id);
      await report(run, describe(run));
    },
  );
  const replayCommand = command(
    'replay <id>',
    "replay an episode's actions in a new overlay, and report the first step whose screenshot differs",
  );
  onRun(replayCommand, replay);
  withPodFlags(replayCommand);
}

async function list({ gilt, call, report }: Session, _flags: object, { args: [word] }: Command): Promise<void> {
  if (word !== undefined)
    throw new GiltError('usage', `There is no command "runs ${word}"`, {
      hint: 'The subcommands are "runs show" and "runs replay".',
    });
  const runs = await gilt.runs(call);
  const hasEpisodes = runs.some(({ task }) => task);
  const headings = `ID IMAGE STATUS EXIT STARTED ${hasEpisodes ? 'TASK STEPS REWARD ' : ''}COMMAND`;
  const text = listing(headings, runs, ({ id, image, status, task = '', steps, reward, ...run }) => {
    const episode = hasEpisodes ? [task, `${steps ?? ''}`, `${reward ?? ''}`] : [];
    return [id, image, status, `${run.exit_code ?? ''}`, localTime(run.started_at), ...episode, run.command.join(' ')];
  });
  await report(runs, text);
}

async function replay({ gilt, call, report }: Session, id: string): Promise<void> {
  const result = await gilt.episodes.replay(id, call);
  const { differs_at: step, steps, recorded, replayed } = result;
  const difference = `The screenshot differs at step ${step}${step === 0 ? ', before any action' : ''}.\n${fields({ Recorded: recorded, Replayed: replayed })}`;
  await report(
    result,
    step === null
      ? `Every screenshot matches the recording, in ${steps} ${steps === 1 ? 'step' : 'steps'}`
      : difference,
  );
  if (step !== null) process.exitCode = EXIT_FAILURE;
}

function describe(run: RunDetails): string {
  const head = fields({
    Run: run.id,
    Task: run.task,
    Instruction: run.instruction,
    Command: run.command.join(' '),
    Image: run.image,
    From: run.snapshot,
    Status: run.status,
    Exit: `${run.exit_code ?? ''}`,
    Reward: `${run.reward ?? ''}`,
    Error: run.error,
    Checkpoints: run.checkpoint_error,
    Started: localTime(run.started_at),
    Folder: run.path,
  });
  return run.events.length > 0 ? `${head}\n\n${listing('STEP TIME SCREENSHOT ACTION', run.events, rowOf)}` : head;
}

function rowOf(event: EpisodeEvent): string[] {
  const picture = event.image ?? '';
  if (event.type === 'start') return ['0', '', picture, 'start'];
  if (event.type === 'score')
    return ['', '', picture, event.error ? `scoring failed: ${event.error}` : `reward ${event.reward}`];
  const action = JSON.stringify(event.actions ?? event.gesture);
  const shown = action.length > MAX_ACTION_LENGTH ? `${action.slice(0, MAX_ACTION_LENGTH)}…` : action;
  return [
    `${event.step}`,
    formatDuration(event.elapsed_ms),
    picture,
    event.error ? `${shown} failed: ${event.error}` : shown,
  ];
}
