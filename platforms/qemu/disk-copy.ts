import { GiltError } from '../../host/errors.js';
import { randomId } from '../../host/files.js';
import { poll } from '../../host/waiting.js';
import { TOP_NODE, writableNode } from './command-line.js';
import type { Qmp } from './qmp.js';

const TIMEOUT_MS = 3_600_000;

/** QEMU copies the task's layer as it was when the copy began, so the guest need be held only for that moment. */
export class DiskCopy implements AsyncDisposable {
  readonly #qmp: Qmp;
  readonly #id = `copy-${randomId()}`;

  private constructor(qmp: Qmp) {
    this.#qmp = qmp;
  }

  /** `target` is an empty layer. */
  static async into(qmp: Qmp, target: string): Promise<DiskCopy> {
    const copy = new DiskCopy(qmp);
    await qmp.execute('blockdev-add', writableNode(copy.#id, target, null));
    return copy;
  }

  /** With `bitmap`, only the clusters that were written since that dirty bitmap was added. */
  async begin(bitmap?: string): Promise<void> {
    const what = bitmap ? { sync: 'bitmap', bitmap, 'bitmap-mode': 'never' } : { sync: 'top' };
    const job = { 'job-id': this.#id, device: TOP_NODE, target: this.#id, 'auto-dismiss': false };
    await this.#qmp.execute('blockdev-backup', { ...job, ...what });
  }

  /** The target is whole once this is also disposed of. */
  async finish(signal: AbortSignal | undefined): Promise<void> {
    const { error } = await this.#ended(signal);
    if (error) throw new GiltError('program-failed', `QEMU could not copy the task's disk: ${error}`);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    // Only a job that is still running can be cancelled, and only one that was started can be dismissed.
    await this.#qmp.execute('job-cancel', { id: this.#id }).catch(() => {});
    await this.#ended();
    await this.#qmp.execute('job-dismiss', { id: this.#id }).catch(() => {});
    await this.#qmp.execute('blockdev-del', { 'node-name': this.#id });
  }

  #ended(signal?: AbortSignal): Promise<{ error?: string }> {
    return poll({ what: "a copy of the task's disk", timeoutMs: TIMEOUT_MS, signal }, async () => {
      const jobs = (await this.#qmp.execute('query-jobs')) as { id: string; status: string; error?: string }[];
      const job = jobs.find(({ id }) => id === this.#id);
      return job ? job.status === 'concluded' && job : {};
    });
  }
}
