import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Base, Build } from '../../builders/build.js';
import { summarise } from '../../builders/operations.js';
import type { PinnedFile } from '../../builders/pinned-file.js';
import type { Plan } from '../../builders/plan.js';
import { keyOfStack } from '../../builders/step-runner.js';
import { ALLOW_BUILD } from '../../host/allow-list.js';
import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { requireProgram } from '../../host/programs.js';
import { inStep } from '../../host/progress.js';
import type { FromIso, Recipe } from '../../recipes/recipe.js';
import { type HashedFile, hashFile } from '../../registry/digest.js';
import type { Extras } from '../../registry/golden.js';
import { DEFAULT_DISPLAY, DEFAULT_HARDWARE, type Settings, WINDOWS_CONTROL } from '../../registry/settings.js';
import { keepFirmwareState } from '../qemu/chain.js';
import { TASK_DISK } from '../qemu/driver.js';
import { UEFI_CODE } from '../qemu/firmware.js';
import { findQemu, findUefiFirmware } from '../qemu/program.js';
import { answerFile, checkAnswers } from './answer-file.js';
import { findDrivers, findIso } from './downloads.js';
import { chooseEdition, listEditions } from './editions.js';
import { type MediumContent, makeMedium, residentFiles } from './medium.js';
import { WINDOWS_SETTINGS } from './settings.js';
import { Setup } from './setup.js';

const DEFAULT_PASSWORD = 'password';
const FIRST_BUILD_OF_11 = 22_000;

export async function installWindows(recipe: Recipe, build: Build): Promise<Base> {
  const from = recipe.from as FromIso;
  const { user = WINDOWS_SETTINGS.user } = recipe;
  const settings: Settings = {
    ...WINDOWS_SETTINGS,
    user,
    control: WINDOWS_CONTROL,
    resources: { ...WINDOWS_SETTINGS.resources, ...recipe.resources },
    display: { ...DEFAULT_DISPLAY, ...recipe.display },
    hardware: { ...DEFAULT_HARDWARE, firmware: 'uefi', ...recipe.hardware },
  };
  const answers = { user, password: from.password ?? DEFAULT_PASSWORD, resources: settings.resources };
  checkAnswers(answers);
  if (settings.hardware?.firmware !== 'uefi') throw new GiltError('bad-recipe', 'gilt installs Windows for UEFI only');
  if (settings.hardware.tpm) requireProgram('swtpm', build.host.env);

  const iso = await findIso(from, build);
  build.pins.setBase({ installer: iso.name, digest: iso.digest }, `${iso.name} as it is now (${iso.digest})`);
  const editions = await build.cache.choice({ editionsOf: iso.digest }, () =>
    inStep(`Get and read ${iso.name.replace(/.*\//, '')}`, build, async () =>
      listEditions(await iso.path(), iso.name, build),
    ),
  );
  const edition = chooseEdition(editions, from.edition);
  const content: MediumContent = {
    drivers: await findDrivers(from, build),
    system: edition.build < FIRST_BUILD_OF_11 ? 'w10' : 'w11',
    answerFile: answerFile(answers, edition),
  };
  return setUp(`Install ${edition.name}`, { medium: 'disks', files: [], settings }, content, build, iso);
}

/** Gives a disk from elsewhere what an installed one has. */
export async function adoptWindows({ from, base, settings }: Plan, build: Build): Promise<Base> {
  const content = { drivers: await findDrivers(from, build), system: 'w11' } as const;
  return setUp("Add the drivers and gilt's runner", { ...base, settings }, content, build);
}

async function setUp(
  title: string,
  { files, settings }: Base,
  content: MediumContent,
  build: Build,
  iso?: PinnedFile,
): Promise<Base> {
  const { cache, emulate } = build;
  const inputs = {
    format: 'windows-1',
    on: iso?.digest ?? keyOfStack(files),
    drivers: content.drivers.digest,
    answers: content.answerFile,
    files: summarise(await residentFiles('/')),
    hardware: settings.hardware,
    disk: settings.resources.disk,
  };
  const { file, facts, extras } = await cache.stepWithFacts(title, inputs, build, async () => {
    const folder = join(build.folder, randomId());
    const spec = { files, extras: {}, settings, network: 'nat', allow: ALLOW_BUILD, emulate } as const;
    const job = { folder, spec, installer: await iso?.path(), medium: await makeMedium(content, build) };
    const { evaluation_minutes: minutes } = await new Setup(job, build).run();
    const expiry = minutes === null ? undefined : new Date(Date.now() + minutes * 60_000).toISOString();
    const firmware: Extras = settings.hardware?.firmware === 'uefi' ? { [UEFI_CODE]: await copyOfFirmware(build) } : {};
    const state: Extras = { ...firmware, ...(await keepFirmwareState(folder, build)) };
    return { file: await hashFile(join(folder, TASK_DISK), build.signal), facts: { expiry }, extras: state };
  });
  return {
    medium: 'disks',
    files: [...files, file],
    extras,
    settings: { ...settings, licence_expires_at: facts.expiry },
  };
}

async function copyOfFirmware({ host, folder }: Build): Promise<HashedFile> {
  const copy = join(folder, randomId());
  await copyFile(findUefiFirmware(await findQemu(host)).code, copy);
  return hashFile(copy);
}
