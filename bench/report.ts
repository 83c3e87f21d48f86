import { mkdir, writeFile } from 'node:fs/promises';
import { cpus, totalmem } from 'node:os';
import { dirname } from 'node:path';
import { table } from '../cli/text.js';
import type { Host } from '../host/host.js';
import { formatSize } from '../host/units.js';
import { findQemu } from '../platforms/qemu/program.js';
import type { Comparison, Sample } from './measure.js';

export const RESULT_FILE = 'out/bench.json';

export interface Result extends Comparison {
  part: string;
  ratio: number;
  /** Absent where there is no target. */
  met?: boolean;
}

export function judge(part: string, comparison: Comparison): Result {
  const { gilt, baseline, limit, floor } = comparison;
  const ratio = gilt.median / baseline.median;
  const met = ratio <= (limit ?? Infinity) && ratio >= (floor ?? 0);
  return { part, ...comparison, ratio, ...((limit ?? floor) !== undefined && { met }) };
}

export async function saveResults(host: Host, results: Result[]): Promise<void> {
  const { release, accelerator } = await findQemu(host);
  const machine = {
    cpu: cpus()[0]?.model,
    cores: cpus().length,
    memory: formatSize(totalmem()),
    node: process.version,
    qemu: release,
    accelerator,
  };
  await mkdir(dirname(RESULT_FILE), { recursive: true });
  await writeFile(RESULT_FILE, `${JSON.stringify({ version: 1, machine, results }, null, 2)}\n`);
}

export function resultTable(results: Result[]): string {
  const rows = results.map(({ measure, unit, gilt, baseline, ratio, limit, floor, met }) => {
    const figures = ({ median, worst }: Sample): string => `${round(median)} / ${round(worst)} ${unit}`;
    const target = limit === undefined ? `at least ${floor}` : `at most ${share(limit)}`;
    const verdict = met === undefined ? [] : [target, met ? 'met' : 'MISSED'];
    return [measure, figures(gilt), figures(baseline), share(ratio), ...verdict];
  });
  return table([['MEASURE', 'GILT (MEDIAN / WORST)', 'BASELINE', 'RATIO', 'TARGET', 'RESULT'], ...rows]);
}

function round(value: number): number {
  return Number(value.toPrecision(value < 100 ? 2 : 3));
}

function share(ratio: number): string {
  return ratio > 0 && ratio < 0.7 ? `1/${Number((1 / ratio).toFixed(1))}` : `${Number(ratio.toFixed(2))}`;
}
