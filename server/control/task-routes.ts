import { readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { z } from 'zod';
import { episodesOf } from '../../api/tasks.js';
import { scaledTo } from '../../desktop/pictures.js';
import { PICTURE_OPTIONS } from '../../desktop/step.js';
import { GiltError } from '../../host/errors.js';
import { ifExists } from '../../host/files.js';
import { parseInput } from '../../host/input.js';
import { GiB } from '../../host/units.js';
import { LocalManager } from '../../overlays/local-manager.js';
import { PICTURE_NAME } from '../../tasks/episodes/log.js';
import { findRun, listRuns } from '../../tasks/runs.js';
import { scoreOverlay } from '../../tasks/scoring/score.js';
import { applyTask } from '../../tasks/setup.js';
import { prepareTask } from '../../tasks/start.js';
import { findTask, listTasks } from '../../tasks/stored.js';
import { describeTask } from '../../tasks/task.js';
import { receiveTask } from '../../tasks/upload.js';
import { parseJsonInput } from '../http/problems.js';
import { PICTURES, type Route, route, type Scope } from './route.js';
import { MACHINE, OVERLAY, RUN, TASK, taskId } from './schemas.js';

const TAR = 'application/x-tar';

const UPLOAD = z.strictObject({
  file: z
    .string()
    .regex(/^[^/\0]{1,200}\.(ya?ml|json)$/i)
    .default('task.yaml')
    .describe("The task file's name. A name that ends in .json means OSWorld's format"),
  vars: z.string().default('{}').describe("Values for the task's variables, as a JSON object of strings"),
});

export const TASK_ROUTES: Route[] = [
  route({
    name: 'addTask',
    method: 'post',
    path: '/v1/tasks',
    summary:
      'Store a task file. If it copies files, the reply lists them as `needs`: then send a tar with the task as `task` and those as `files/0`, `files/1` and so on',
    input: UPLOAD,
    upload: ['application/yaml', 'application/json', TAR],
    maxBytes: 4 * GiB,
    reply: z.union([
      TASK,
      z.object({
        needs: z.array(z.string()).describe('The files that the task copies, with their paths as written in the task'),
      }),
    ]),
    handle: ({ context, body, contentType }, { file, vars }) =>
      receiveTask(context.host.paths, {
        file,
        body,
        isTar: contentType === TAR,
        vars: parseInput(z.record(z.string(), z.string()), parseJsonInput(vars), 'vars'),
      }),
  }),
  route({
    name: 'listTasks',
    method: 'get',
    path: '/v1/tasks',
    summary: 'List the stored tasks, the most recently used first',
    reply: z.array(TASK),
    handle: async ({ context }) => (await listTasks(context.host.paths)).map(describeTask),
  }),
  route({
    name: 'prepareTask',
    method: 'post',
    path: '/v1/tasks/{id}/prepare',
    summary: 'Prepare a task now, so that its first start is fast, and return the size of its screenshots',
    input: z.strictObject({ image: z.string().min(1).optional(), width: PICTURE_OPTIONS.width, ...MACHINE }),
    reply: z.object({ width: z.int(), height: z.int() }).partial().describe('Empty for an image with no screen'),
    async handle({ context, admission, subject, signal }, { width, ...options }) {
      const task = await findTask(context.host.paths, subject);
      const display = await admission.admit(() => prepareTask(context, task, { ...options, signal }));
      return display ? scaledTo(display, width) : {};
    },
  }),
  route({
    name: 'setUpOverlay',
    method: 'post',
    path: '/v1/overlays/{id}/setup',
    summary: "Run a task's setup steps in an overlay. The next reset undoes them",
    input: z.strictObject({
      task: taskId,
      password: z.string().optional().describe('The value of {CLIENT_PASSWORD} in an OSWorld task'),
    }),
    reply: OVERLAY,
    async handle({ context: { host }, overlay, present, signal }, { task, password }) {
      await applyTask(host, await overlay.machine(signal), await findTask(host.paths, task), { password, signal });
      return present(await overlay.info());
    },
  }),
  route({
    name: 'scoreOverlay',
    method: 'post',
    path: '/v1/overlays/{id}/score',
    summary: "Score the overlay's task. If the scoring command fails, the result is an error and never a reward of 0",
    reply: z.object({ reward: z.number(), output: z.string() }),
    handle: ({ context, overlay, screens, admission, signal }) =>
      admission.admit(() => scoreOverlay(context, overlay, screens, { signal })),
  }),
  route({
    name: 'listRuns',
    method: 'get',
    path: '/v1/runs',
    summary: 'List the runs and episodes, oldest first',
    input: z.strictObject({
      last: z.coerce.number().int().min(1).optional().describe('Return only this many of the newest runs'),
    }),
    reply: z.array(RUN),
    handle: ({ context }, { last }) => listRuns(context, {}, last),
  }),
  route({
    name: 'getRun',
    method: 'get',
    path: '/v1/runs/{id}',
    summary: 'Get a run, with the events of an episode',
    reply: RUN.extend({ events: z.array(z.looseObject({ type: z.enum(['start', 'step', 'score']) })) }),
    handle: (scope) => episodesIn(scope).show(scope.subject),
  }),
  route({
    name: 'getRunPicture',
    method: 'get',
    path: '/v1/runs/{id}/images/{name}',
    summary: "Get a screenshot that an episode's event refers to",
    reply: PICTURES,
    async handle({ context, subject, params: { name = '' } }) {
      const { path } = await findRun(context, subject);
      const picture = PICTURE_NAME.test(name) && (await ifExists(readFile(join(path, 'images', name))));
      if (!picture) throw new GiltError('not-found', `The run ${subject} has no screenshot ${name}`);
      return new Response(picture, {
        headers: { 'Content-Type': `image/${extname(name).slice(1)}`, 'Cache-Control': 'private, max-age=3600' },
      });
    },
  }),
  route({
    name: 'replayRun',
    method: 'post',
    path: '/v1/runs/{id}/replay',
    summary: "Replay an episode's actions in a new overlay",
    reply: z.looseObject({
      steps: z.int(),
      differs_at: z.int().nullable().describe('The first step whose screenshot differs, where 0 is the start'),
    }),
    handle: (scope) => scope.admission.admit(() => episodesIn(scope).replay(scope.subject, { signal: scope.signal })),
  }),
];

function episodesIn({ context }: Scope): ReturnType<typeof episodesOf> {
  return episodesOf(context, async () => new LocalManager(context));
}
